//! The text of a `double`, which constant folding and running code must agree on.

/// `Double.toString`, as in JDK 19 and later.
pub fn format_double(value: f64) -> String {
    if !value.is_finite() {
        let name = if value < 0.0 { "-Infinity" } else { "Infinity" };
        return if value.is_nan() { "NaN" } else { name }.into();
    }
    // Java wants the closest of the shortest decimals that read back, of at least two digits.
    let shortest = format!("{:e}", value.abs());
    let decimals = shortest.find('e').map_or(1, |end| end.saturating_sub(2).max(1));
    let closest = format!("{:.decimals$e}", value.abs());
    let chosen = if closest.parse() == Ok(value.abs()) { closest } else { shortest };
    let (mantissa, exponent) = chosen.split_once('e').expect("exponent notation");
    let exponent: i32 = exponent.parse().expect("an exponent");
    let digits = mantissa.replace('.', "");

    let (digits, point, suffix) = match exponent {
        0..7 => (format!("{digits:0<8}"), exponent as usize + 1, String::new()),
        -3..0 => ("0".repeat(-exponent as usize) + &digits, 1, String::new()),
        _ => (digits, 1, format!("E{exponent}")),
    };
    let (whole, fraction) = digits.split_at(point);
    let sign = if value.is_sign_negative() { "-" } else { "" };
    format!("{sign}{whole}.{:0<1}{suffix}", fraction.trim_end_matches('0'))
}
