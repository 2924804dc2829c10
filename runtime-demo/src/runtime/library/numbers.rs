//! Where Java's numbers differ from Rust's.

/// `Math.pow`, which unlike C's does not make 1 out of a NaN or an infinite exponent.
pub fn pow(base: f64, exponent: f64) -> f64 {
    match exponent {
        2.0 => base * base,
        _ if base.abs() == 1.0 && !exponent.is_finite() => f64::NAN,
        _ => base.powf(exponent),
    }
}

/// The zero of each run of decimal digits (category Nd) in the Basic Multilingual Plane.
const ZEROS: [u16; 37] = [
    0x0030, 0x0660, 0x06f0, 0x07c0, 0x0966, 0x09e6, 0x0a66, 0x0ae6, 0x0b66, 0x0be6, 0x0c66, 0x0ce6,
    0x0d66, 0x0de6, 0x0e50, 0x0ed0, 0x0f20, 0x1040, 0x1090, 0x17e0, 0x1810, 0x1946, 0x19d0, 0x1a80,
    0x1a90, 0x1b50, 0x1bb0, 0x1c40, 0x1c50, 0xa620, 0xa8d0, 0xa900, 0xa9d0, 0xa9f0, 0xaa50, 0xabf0,
    0xff10,
];

/// `Character.digit(unit, 10)`.
pub(super) fn digit(unit: u16) -> i32 {
    let mut values = ZEROS.iter().map(|&zero| unit.wrapping_sub(zero));
    values.find(|&value| value < 10).map_or(-1, i32::from)
}
