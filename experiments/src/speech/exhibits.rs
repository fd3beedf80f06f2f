//! What a reader of the report must know about the corpus.

use syrinx_corpus::Language;
use syrinx_sweep::{Exhibit, Value, ValueType, counted};

use super::Recordings;
use super::cast::Role;

const DEPENDS_ON: &[&str] = &["corpus", "test_speakers", "validation_speakers", "training_speakers"];

pub fn describe(recordings: &Recordings) -> Vec<Exhibit> {
    let speakers = recordings.features.speakers();
    let mut tokens = vec![0i64; speakers.len()];
    recordings.features.tokens().iter().for_each(|token| tokens[token.speaker as usize] += 1);
    let row = |it: usize| -> Vec<Value> {
        let liquids = recordings.liquids[it].len() as i64;
        vec![speakers[it].name.as_str().into(), recordings.roles[it].name().into(), tokens[it].into(), liquids.into()]
    };
    let columns = &[
        ("speaker", ValueType::Text),
        ("role", ValueType::Text),
        ("tokens", ValueType::Integer),
        ("r_and_l", ValueType::Integer),
    ];
    let table =
        Exhibit { name: "speakers", depends_on: DEPENDS_ON, columns, rows: (0..speakers.len()).map(row).collect() };

    let trained = |language| {
        let roles = speakers.iter().zip(&recordings.roles);
        roles.filter(|(speaker, role)| speaker.language == language && **role == Role::Training).count()
    };
    let tested: Vec<_> = recordings.tested().map(|(speaker, _)| speakers[speaker].name.as_str()).collect();
    let tested = if tested.len() <= 3 { tested.join(", ") } else { counted(tested.len(), "speaker") };
    let mut notes = Vec::new();
    if recordings.features.is_synthetic() {
        notes.push(
            "The corpus is synthetic: these results show that the sweep works, and say nothing about real speech."
                .to_owned(),
        );
    }
    let [english, japanese] = [Language::English, Language::Japanese].map(trained);
    notes.push(format!(
        "Trained on {english} English and {japanese} Japanese speakers, and tested on {tested}. Intervals are over seeds, and do not cover the choice of speakers."
    ));
    vec![table, Exhibit::notes(DEPENDS_ON, notes)]
}
