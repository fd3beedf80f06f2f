//! Where each cell of the map goes: in tables along the grid's own axes where it has such, and otherwise in order.

use std::collections::HashMap;
use std::hash::Hash;

use serde::Serialize;
use syrinx_coordinator::map::Map;
use syrinx_sweep::{Plan, Value};

const MOST_BLOCKS: usize = 36;
const LONGEST_SIDE: usize = 50;
const LONGEST_LABEL: usize = 400;

#[derive(Serialize)]
pub struct Layout {
    pub stamp: String,
    conditions: usize,
    seeds: u32,
    /// These two are in the order of the map's cells.
    labels: Vec<String>,
    sizes: Vec<u32>,
    blocks: Vec<Block>,
}

#[derive(Debug, Default, PartialEq, Serialize)]
struct Block {
    title: String,
    rows: Option<Side>,
    /// Without them, the cells just follow each other.
    columns: Option<Side>,
    /// A cell of the map, its row and its column.
    cells: Vec<[usize; 3]>,
}

#[derive(Debug, PartialEq, Serialize)]
struct Side {
    name: String,
    values: Vec<String>,
}

/// The conditions of a small sweep, by the parameters that vary.
struct Points<'a> {
    names: Vec<&'a str>,
    /// For each cell, each parameter's value where it applies.
    values: Vec<Vec<Option<String>>>,
}

impl Layout {
    pub fn of(plan: &Plan) -> Self {
        let (mut varied, cells) = (plan.varied(), Map::cells(plan).collect::<Vec<_>>());
        if cells.len() < plan.conditions.len() {
            // They are only for labels then, which have no room for more.
            varied.truncate(LONGEST_LABEL / 10);
        }
        let names: Vec<&str> = varied.iter().map(|&it| plan.declaration.parameters[it].name.as_str()).collect();
        let values_of = |condition: usize| -> Vec<Option<String>> {
            let values = plan.values(condition);
            varied.iter().map(|&it| (values[it] != Value::Null).then(|| values[it].to_string())).collect()
        };
        let points = Points { values: cells.iter().map(|cell| values_of(cell.start)).collect(), names };
        let label = |values: &[Option<String>]| points.describe(values, 0..values.len());
        let labels = cells.iter().zip(&points.values).map(|(cell, first)| match cell.len() {
            1 => label(first),
            count => format!("{count} conditions, from {} to {}", label(first), label(&values_of(cell.end - 1))),
        });
        let blocks = match cells.len() == plan.conditions.len() {
            true => points.blocks(&plan.in_file_order()),
            false => vec![in_order(String::new(), &Vec::from_iter(0..cells.len()))],
        };
        Self {
            stamp: Map::stamp(plan),
            conditions: plan.conditions.len(),
            seeds: plan.seeds_each(),
            labels: labels.collect(),
            sizes: cells.iter().map(|cell| cell.len() as u32 * plan.seeds_each()).collect(),
            blocks,
        }
    }
}

fn in_order(title: String, cells: &[usize]) -> Block {
    Block { title, cells: cells.iter().map(|&cell| [cell, 0, 0]).collect(), ..Block::default() }
}

/// `cells` by a key, in the order of first appearance.
fn gathered<K: Eq + Hash>(cells: &[usize], key: impl Fn(usize) -> K) -> Vec<Vec<usize>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::new());
    for &cell in cells {
        let place = *places.entry(key(cell)).or_insert(groups.len());
        groups.resize(groups.len().max(place + 1), Vec::new());
        groups[place].push(cell);
    }
    groups
}

impl Points<'_> {
    fn describe(&self, values: &[Option<String>], parameters: impl Iterator<Item = usize>) -> String {
        let words = parameters.filter_map(|it| Some(format!("{} = {}", self.names[it], values[it].as_ref()?)));
        let text = words.collect::<Vec<_>>().join(", ");
        if text.len() > LONGEST_LABEL {
            format!("{}…", &text[..text.floor_char_boundary(LONGEST_LABEL)])
        } else {
            text
        }
    }

    fn by(&self, cells: &[usize], parameters: &[usize]) -> Vec<Vec<usize>> {
        gathered(cells, |cell| parameters.iter().map(|&it| &self.values[cell][it]).collect::<Vec<_>>())
    }

    /// Each alternative of a union has its own axes.
    fn blocks(&self, cells: &[usize]) -> Vec<Block> {
        match gathered(cells, |cell| self.values[cell].iter().map(Option::is_some).collect::<Vec<_>>()) {
            families if families.len() > MOST_BLOCKS => vec![in_order(String::new(), cells)],
            families => families.iter().flat_map(|family| self.tables(family, cells)).collect(),
        }
    }

    fn tables(&self, family: &[usize], all: &[usize]) -> Vec<Block> {
        let varies =
            |cells: &[usize], it: usize| cells.iter().any(|&cell| self.values[cell][it] != self.values[cells[0]][it]);
        let (axes, fixed): (Vec<usize>, Vec<usize>) =
            (0..self.names.len()).filter(|&it| varies(all, it)).partition(|&it| varies(family, it));
        // One that follows from the others, such as a horizon set by an override, is no axis.
        let mut needed = Vec::new();
        for axis in axes {
            if self.by(family, &needed).len() < family.len() {
                needed.push(axis);
            }
        }
        for place in (0..needed.len()).rev() {
            let others = [&needed[..place], &needed[place + 1..]].concat();
            if self.by(family, &others).len() == family.len() {
                needed = others;
            }
        }
        let (outer, inner) = needed.split_at(needed.len().saturating_sub(2));
        let title =
            |cell: usize, outer: &[usize]| self.describe(&self.values[cell], fixed.iter().chain(outer).copied());
        let (facets, sides) = (self.by(family, outer), inner.iter().map(|&it| self.side(family, it)));
        let lengths: Vec<usize> = sides.map(|side| side.values.len()).collect();
        let is_sparse = facets.len() * lengths.iter().product::<usize>() > 3 * family.len();
        if inner.is_empty() || is_sparse || facets.len() > MOST_BLOCKS || lengths.iter().any(|&it| it > LONGEST_SIDE) {
            return vec![in_order(title(family[0], &[]), family)];
        }
        let table = |facet: &Vec<usize>| {
            let (across, down) = (inner[inner.len() - 1], (inner.len() == 2).then(|| inner[0]));
            let (columns, rows) = (self.side(family, across), down.map(|it| self.side(family, it)));
            let place = |side: &Side, cell: usize, it: usize| {
                side.values.iter().position(|value| Some(value) == self.values[cell][it].as_ref()).unwrap_or(0)
            };
            let row = |cell| rows.as_ref().zip(down).map_or(0, |(side, it)| place(side, cell, it));
            let cells = facet.iter().map(|&cell| [cell, row(cell), place(&columns, cell, across)]).collect();
            Block { title: title(facet[0], outer), rows, columns: Some(columns), cells }
        };
        facets.iter().map(table).collect()
    }

    /// Numbers ascend, since an exclusion can put off a value's first appearance.
    fn side(&self, cells: &[usize], parameter: usize) -> Side {
        let groups = self.by(cells, &[parameter]);
        let mut values: Vec<String> = groups.iter().filter_map(|it| self.values[it[0]][parameter].clone()).collect();
        let number = |text: &String| text.parse().unwrap_or(f64::INFINITY);
        values.sort_by(|a, b| number(a).total_cmp(&number(b)));
        Side { name: self.names[parameter].to_owned(), values }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each block as `title: rows x columns`. A `-` is a parameter that does not apply.
    fn shapes(names: &str, conditions: &[&str]) -> Vec<String> {
        let values = |condition: &&str| condition.split(' ').map(|it| (it != "-").then(|| it.to_owned())).collect();
        let points = Points { names: names.split(' ').collect(), values: conditions.iter().map(values).collect() };
        let side =
            |side: Option<Side>| side.map_or("-".to_owned(), |it| format!("{} {}", it.name, it.values.join(" ")));
        let blocks = points.blocks(&Vec::from_iter(0..conditions.len()));
        assert_eq!(blocks.iter().map(|block| block.cells.len()).sum::<usize>(), conditions.len());
        blocks.into_iter().map(|it| format!("{}: {} x {}", it.title, side(it.rows), side(it.columns))).collect()
    }

    #[test]
    fn cells_lie_along_the_axes_that_the_grid_has() {
        assert_eq!(shapes("T K episodes", &["4 2 5", "8 1 20", "8 2 5", "8 16 5"]), [": T 4 8 x K 1 2 16"]);
        assert_eq!(
            shapes("algo lr buffer", &["ppo 1 -", "ppo 2 -", "dqn 1 5", "dqn 1 6", "dqn 2 5", "dqn 2 6", "random - -"]),
            ["algo = ppo: - x lr 1 2", "algo = dqn: lr 1 2 x buffer 5 6", "algo = random: - x -"]
        );
        assert_eq!(
            shapes("a b c", &["x 1 1", "x 1 2", "x 2 1", "y 1 1"]),
            ["a = x: b 1 2 x c 1 2", "a = y: b 1 2 x c 1 2"]
        );
    }
}
