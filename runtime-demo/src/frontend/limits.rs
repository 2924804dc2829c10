//! How large a program may be. Each limit is far above what real programs need, and together they
//! bound the front end's time, memory and stack.

/// Bytes of source, in one file or in all of a program's files together.
pub const SOURCE_BYTES: usize = 8 << 20;

/// Levels of the syntax tree. Each link of a chain (`a + b + c`, `a.b().c()`, `else if`) is a level.
pub const NESTING: u32 = 4_000;

/// Levels of classes declared inside classes.
pub const CLASS_NESTING: u32 = 64;

/// Dimensions of an array type, as in Java.
pub const ARRAY_DIMENSIONS: u32 = 255;

/// Parameters of a method, `this` included, as in Java.
pub const PARAMETERS: usize = 255;

/// Characters in a name.
pub const NAME_LENGTH: usize = 1_024;

/// UTF-16 units in a string constant, as in Java.
pub const STRING_LENGTH: usize = 65_535;

/// Classes and interfaces above one class, directly or not.
pub const SUPERTYPES: usize = 1_000;

/// Instructions in one method. Each way out of a `try` has its own copy of the `finally` block.
pub const METHOD_INSTRUCTIONS: usize = 200_000;

/// Steps of work on one program. Wherever cost is a product of two sizes (classes and inherited
/// methods, calls and overloads, exits and `finally` blocks), it is counted against this.
pub const STEPS: u64 = 50_000_000;
