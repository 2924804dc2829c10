//! What an earlier run learned about the program.

use rustc_hash::FxHashMap;

use super::jit::Profile;
use crate::bytecode::MethodId;

/// Has an entry for each method that ran.
pub type StaticProfile = FxHashMap<MethodId, MethodProfile>;

#[derive(Clone, Default)]
pub struct MethodProfile {
    /// It is compiled on its first call, and its loops as soon as they turn.
    pub is_hot: bool,
    /// By site number. A site that is missing here, or has no classes, uses its dynamic profile.
    pub sites: Vec<Profile>,
}
