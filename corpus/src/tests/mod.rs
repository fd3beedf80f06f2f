//! What needs the crate's insides. tests/test_corpus.py has the rest, through the command.

mod parsers;
mod torchaudio;
