//! The features file, made from the corpus in reference/.

use std::os::unix::fs::FileExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::extract::extract;
use crate::survey::Survey;
use crate::{COEFFICIENTS, FRAMES, Features, Language, SILENCE, Token};

fn reference() -> NamedTempFile {
    let survey = Survey::of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("reference"));
    assert_eq!(survey.faults, []);
    let file = NamedTempFile::new().unwrap();
    assert!(extract(&survey, &survey.digest(), file.as_file()).is_ok());
    file
}

fn read_all(features: &Features) -> std::io::Result<Vec<Vec<f32>>> {
    let mut values = [0.0; COEFFICIENTS * FRAMES];
    (0..features.tokens().len()).map(|token| features.read(token, &mut values).map(|()| values.to_vec())).collect()
}

#[test]
fn features_and_moments_are_torchaudios_at_three_rates() {
    let expected: Vec<Vec<f32>> = serde_json::from_str(include_str!("../../reference/expected.json")).unwrap();
    let features = Features::open(reference().path()).unwrap();
    let first = &features.speakers()[0];
    let found = [vec![first.mean.to_vec(), first.deviation.to_vec()], read_all(&features).unwrap()].concat();
    assert_eq!(found.iter().map(Vec::len).collect::<Vec<_>>(), expected.iter().map(Vec::len).collect::<Vec<_>>());
    for (row, (found, expected)) in found.iter().zip(&expected).enumerate() {
        let worst = found.iter().zip(expected).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
        assert!(worst < 1e-3, "row {row} is off by {worst}");
    }
    assert_eq!(features.speakers()[1].deviation, [1.0; COEFFICIENTS], "one token has no spread");
}

#[test]
fn tokens_name_their_speaker_phone_and_neighbours() {
    let features = Features::open(reference().path()).unwrap();
    let names: Vec<_> = features.speakers().iter().map(|it| it.name.as_str()).collect();
    assert_eq!(names, ["english/a", "english/b", "english/c"]);
    assert_eq!(features.phones(Language::English), ["AA", "L", "R"]);
    assert!(features.phones(Language::Japanese).is_empty() && !features.is_synthetic());
    let expected =
        [(0, 2, [SILENCE, 0]), (0, 0, [2, 1]), (0, 1, [0, SILENCE]), (1, 2, [SILENCE; 2]), (2, 2, [SILENCE; 2])];
    assert_eq!(features.tokens(), expected.map(|(speaker, phone, context)| Token { speaker, phone, context }));
    assert!(features.read(5, &mut [0.0; _]).is_err());
}

#[test]
fn damage_to_any_byte_is_noticed_by_reading_and_by_verifying() {
    let file = reference();
    let bytes = std::fs::read(file.path()).unwrap();
    for (place, byte) in (0..).zip(&bytes) {
        file.as_file().write_all_at(&[byte ^ 1 << (place % 8)], place).unwrap();
        if let Ok(features) = Features::open(file.path()) {
            assert!(features.verify().is_err() && read_all(&features).is_err(), "byte {place}");
        }
        file.as_file().write_all_at(&[*byte], place).unwrap();
    }
    Features::open(file.path()).unwrap().verify().unwrap();
    for length in (0..bytes.len() as u64).rev() {
        file.as_file().set_len(length).unwrap();
        assert!(Features::open(file.path()).is_err(), "cut to {length}");
    }
}
