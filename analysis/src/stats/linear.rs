//! The little linear algebra that ANOVA and the log-rank test need.

/// A solution of `matrix · x = right` for a symmetric positive semi-definite matrix, and the matrix's rank.
/// Unknowns that the others determine are left at zero.
pub fn solve(mut matrix: Vec<Vec<f64>>, mut right: Vec<f64>) -> (Vec<f64>, usize) {
    let size = right.len();
    let negligible: Vec<f64> = (0..size).map(|index| matrix[index][index] * 1e-10).collect();
    let mut pivots = Vec::new();
    for pivot in 0..size {
        let (done, rest) = matrix.split_at_mut(pivot + 1);
        let pivot_row = &done[pivot];
        if pivot_row[pivot] <= negligible[pivot] {
            continue;
        }
        pivots.push(pivot);
        for (offset, row) in rest.iter_mut().enumerate() {
            let factor = row[pivot] / pivot_row[pivot];
            row[pivot..].iter_mut().zip(&pivot_row[pivot..]).for_each(|(entry, above)| *entry -= factor * above);
            right[pivot + 1 + offset] -= factor * right[pivot];
        }
    }
    let mut solution = vec![0.0; size];
    for &pivot in pivots.iter().rev() {
        let known: f64 = (pivot + 1..size).map(|column| matrix[pivot][column] * solution[column]).sum();
        solution[pivot] = (right[pivot] - known) / matrix[pivot][pivot];
    }
    (solution, pivots.len())
}
