//! Why a call was not devirtualized, and where its profile came from.
//!
//! Both are stored as numbers, which are never reused, so that one from a newer build can be read.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! open_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$attr:meta])* $variant:ident = $number:literal => $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(from = "u32", into = "u32")]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$attr])* #[doc = $text] $variant,)*
            /// From a newer build.
            Unknown(u32),
        }

        impl From<u32> for $name {
            fn from(number: u32) -> Self {
                match number {
                    $($number => Self::$variant,)*
                    _ => Self::Unknown(number),
                }
            }
        }

        impl From<$name> for u32 {
            fn from(value: $name) -> u32 {
                match value {
                    $($name::$variant => $number,)*
                    $name::Unknown(number) => number,
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant => f.write_str($text),)*
                    Self::Unknown(number) => write!(f, "unknown ({number})"),
                }
            }
        }
    };
}

open_enum! {
    /// Where a call site's class profile came from.
    #[derive(Default)]
    ProfileSource {
        #[default]
        None = 0 => "none",
        Dynamic = 1 => "dynamic",
        Static = 2 => "static",
    }
}

open_enum! {
    /// Why a call was not devirtualized. The generated code is the same whichever it is.
    Reason {
        CannotCast = 1 => "the class cannot be cast to the interface",
        ExplicitOverride = 2 => "the method was installed by an explicit override",
        CrossesVersionBubble = 3 => "the call crosses a version bubble",
        DefaultInterfaceMethod = 4 => "the target is a default interface method",
        MethodNotFound = 5 => "the method could not be found",
        NotOptimizing = 6 => "the JIT is not optimizing",
        NoProfile = 7 => "the site has no profile",
        NoLikelyClass = 8 => "no class is likely enough",
        LeftToInterpreter = 9 => "the site is on a path that is left to the interpreter",
        MethodTooLarge = 10 => "the calling method is too large to compile",
        CompilationFailed = 11 => "the calling method could not be compiled",
    }
}
