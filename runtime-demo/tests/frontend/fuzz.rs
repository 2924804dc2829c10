//! Seeded fuzzing: no input panics, and whatever compiles also verifies.
//!
//! `FUZZ_ROUNDS` asks for a longer run.

use crate::{cases, compile, with_members};

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut z = self.0;
        z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((z ^ z >> 31) % bound as u64) as usize
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}

fn rounds() -> u64 {
    std::env::var("FUZZ_ROUNDS").map_or(200, |rounds| rounds.parse().expect("a number"))
}

/// Compiles one program for each seed, and requires that enough got as far as the verifier.
fn fuzz(make: impl Fn(&mut Random) -> String) {
    let mut accepted = 0;
    for seed in 0..rounds() {
        let text = make(&mut Random(seed));
        let outcome =
            std::panic::catch_unwind(|| compile(&text).map_err(|error| error.to_string()).is_ok());
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}:\n{text}")));
    }
    assert!(accepted * 20 >= rounds(), "only {accepted} programs compiled");
}

/// Cuts text into words and single other characters.
fn pieces(text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len());
        let (piece, after) = rest.split_at(word.max(first.len_utf8()));
        pieces.push(piece);
        rest = after;
    }
    pieces
}

#[test]
fn mutated_programs_are_refused_or_verify() {
    let programs = cases(include_str!("cases/accepted.txt"));
    let odd_pieces = pieces(include_str!("cases/ill-formed.txt"));
    fuzz(|random| {
        let mut mutant = pieces(&programs[random.below(programs.len())].0);
        // The first line of most cases is the same frame around them.
        let first = mutant.iter().position(|&piece| piece == "\n").unwrap_or(0);
        for _ in 0..=random.below(2) {
            let [at, other] = [(); 2].map(|()| first + random.below(mutant.len() - first));
            match random.below(5) {
                0 => mutant[at] = "",
                1 => mutant[at] = mutant[other],
                2 => mutant.swap(at, other),
                3 => mutant.insert(at, random.pick(&odd_pieces)),
                _ => mutant[at] = random.pick(&odd_pieces),
            }
        }
        mutant.concat()
    });
}

/// The forms of a statement (`S`), a statement that ends a block (`J`), a number (`N`), a variable
/// that holds one (`V`), a condition (`B`) and an object (`O`). The first two of each are leaves.
/// `#` is a number that no other form has.
fn forms(symbol: char) -> &'static [&'static str] {
    match symbol {
        'S' => &[
            "i++;",
            "d = l;",
            "V = (char) (N);",
            "V += N;",
            "o = O;",
            "b = B;",
            "S S",
            "{ long v# = (long) (N); S l += v#; }",
            "{ Object v#; S }",
            "if (B) { S J }",
            "if (B) { S } else { S }",
            "while (b && B) { S J }",
            "do { S } while (b || B);",
            "for (int v# : a) { S }",
            "t#: for (;;) { S if (B) continue t#; if (B) break; S }",
            "t#: { try { S if (B) break t#; } finally { S } }",
            "try { S } catch (Error v#) { S }",
            "try { S if (B) { J } } catch (Error v#) { S J } finally { S }",
            "synchronized (a) { S if (B) { J } }",
            "switch (i) { case 1: double v# = N; S case 2: v# = 1; if (B) break; default: S }",
        ],
        'J' => {
            &["", "return l;", "return (long) (N);", "break;", "continue;", "throw new Error();"]
        }
        'N' => &[
            "i",
            "2",
            "l",
            "d",
            "c",
            "3L",
            "0.5",
            "(V)",
            "(V++)",
            "(--V)",
            "(V *= N)",
            "(N + N)",
            "(N / N)",
            "(- N)",
            "((long) N << (int) N)",
            "(B ? N : N)",
            "((char) N)",
            "f((int) N, O)",
        ],
        'V' => &["i", "l", "d", "c", "field", "shared", "a[(int) N]", "((Main) O).field"],
        'B' => &[
            "b",
            "true",
            "false",
            "!(B)",
            "(B && B)",
            "(B || B)",
            "(B ^ B)",
            "(N < N)",
            "(N == N)",
            "(B ? B : B)",
            "(b = B)",
            "(O == O)",
            "(O instanceof Main)",
        ],
        'O' => &[
            "o",
            "null",
            "(o = O)",
            "(B ? O : o)",
            "((Object) (\"\" + N + O))",
            "((Object) (O + \"\"))",
            "((Object) new int[(int) N][i])",
            "((Object) new double[] {N, N})",
            "new Object()",
        ],
        _ => &[],
    }
}

fn expand(form: &str, depth: u32, random: &mut Random, text: &mut String) {
    let unique = text.len().to_string();
    for piece in pieces(form) {
        let forms = piece.parse().map_or(&[][..], forms);
        match piece {
            "#" => *text += &unique,
            _ if forms.is_empty() => *text += piece,
            _ if depth == 0 => *text += random.pick(&forms[..2]),
            _ => expand(random.pick(forms), depth - 1, random, text),
        }
    }
}

#[test]
fn generated_control_flow_verifies() {
    fuzz(|random| {
        let mut body = String::new();
        expand("S S", 5, random, &mut body);
        with_members(&format!(
            "int field; static double shared = 1;
             long f(int i, Object o) {{
                 long l = 1; double d = 2; char c = 3; boolean b = i > 0; int[] a = {{1, 2}};
                 while (i < 9) {{ {body} }}
                 return l;
             }}"
        ))
    });
}
