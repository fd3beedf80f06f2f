//! What each phone aims at, for an average man. The values are typical ones from acoustic phonetics, rounded.

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Silence,
    Vowel,
    Approximant,
    Nasal,
    /// A closure so brief that the voice only dips.
    Tap,
    /// With the frequency of its burst.
    Stop {
        is_voiced: bool,
        noise: f64,
    },
    Fricative {
        is_voiced: bool,
        noise: f64,
        strength: f64,
    },
    /// Breath through the shape of the next vowel.
    Aspirate,
}

#[derive(Clone, Copy)]
pub struct Sound {
    pub manner: Manner,
    pub formants: [f64; 3],
    pub milliseconds: f64,
    /// How far its formants give way to its neighbours', from 0 to 1.
    pub yielding: f64,
}

pub fn sound(phone: &str) -> Sound {
    use Manner::*;
    const LIPS: [u16; 3] = [250, 900, 2200];
    const RIDGE: [u16; 3] = [250, 1700, 2650];
    const VELUM: [u16; 3] = [250, 1900, 2300];
    let stop = |is_voiced, noise| Stop { is_voiced, noise };
    let fricative = |is_voiced, noise, strength| Fricative { is_voiced, noise, strength };
    let (manner, formants, milliseconds) = match phone {
        "IY" => (Vowel, [280, 2250, 2950], 105),
        "IH" => (Vowel, [400, 1950, 2550], 75),
        "EH" => (Vowel, [540, 1800, 2480], 90),
        "AE" => (Vowel, [670, 1700, 2420], 125),
        "AA" => (Vowel, [730, 1100, 2450], 120),
        "AO" => (Vowel, [570, 850, 2420], 120),
        "UH" => (Vowel, [440, 1050, 2300], 75),
        "UW" => (Vowel, [310, 950, 2270], 105),
        "AH" => (Vowel, [600, 1220, 2420], 70),
        "a" => (Vowel, [720, 1250, 2550], 85),
        "a:" => (Vowel, [740, 1230, 2550], 160),
        "i" => (Vowel, [290, 2200, 2950], 70),
        "u" => (Vowel, [340, 1350, 2300], 65),
        "e" => (Vowel, [470, 1950, 2550], 85),
        "o" => (Vowel, [480, 850, 2500], 85),
        "o:" => (Vowel, [460, 800, 2500], 160),
        // The third formant is what tells English r from l. The tap's lies between them.
        "R" => (Approximant, [340, 1100, 1550], 70),
        "L" => (Approximant, [350, 1100, 2750], 70),
        "r" => (Tap, [320, 1450, 2350], 32),
        "W" | "w" => (Approximant, [300, 680, 2250], 65),
        "Y" | "y" => (Approximant, [270, 2150, 3000], 65),
        "M" | "m" => (Nasal, [260, 1000, 2200], 70),
        "N" | "n" => (Nasal, [260, 1550, 2600], 65),
        "B" | "b" => (stop(true, 900.0), LIPS, 70),
        "D" | "d" => (stop(true, 3800.0), RIDGE, 65),
        "G" | "g" => (stop(true, 2000.0), VELUM, 70),
        "P" | "p" => (stop(false, 900.0), LIPS, 95),
        "T" | "t" => (stop(false, 4000.0), RIDGE, 90),
        "K" | "k" => (stop(false, 2000.0), VELUM, 100),
        "S" | "s" => (fricative(false, 5800.0, 0.25), RIDGE, 105),
        "Z" | "z" => (fricative(true, 5500.0, 0.15), RIDGE, 80),
        "SH" | "sh" => (fricative(false, 3000.0, 0.3), [280, 1900, 2600], 110),
        "F" => (fricative(false, 4500.0, 0.05), LIPS, 95),
        "V" => (fricative(true, 4500.0, 0.03), LIPS, 60),
        "HH" | "h" => (Aspirate, [500, 1500, 2500], 65),
        _ => (Silence, [500, 1500, 2500], 150),
    };
    let yielding = match manner {
        Vowel => 0.1,
        Silence | Aspirate => 0.9,
        Tap => 0.45,
        _ => 0.3,
    };
    Sound { manner, formants: formants.map(f64::from), milliseconds: f64::from(milliseconds), yielding }
}
