//! The library methods that the runtime implements.

use serde::{Deserialize, Serialize};

macro_rules! natives {
    ($($variant:ident = $class:literal . $method:literal,)*) => {
        /// A `static native` method of the class library, whose declaration says what it does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Native {
            $($variant,)*
        }

        impl Native {
            pub fn named(class: &str, method: &str) -> Option<Self> {
                match (class, method) {
                    $(($class, $method) => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

natives! {
    Sqrt = "Math"."sqrt",
    Floor = "Math"."floor",
    Sin = "Math"."sin",
    Cos = "Math"."cos",
    Pow = "Math"."pow",
    NanoTime = "System"."nanoTime",
    CurrentTimeMillis = "System"."currentTimeMillis",
    ArrayCopy = "System"."arraycopy",
    Collect = "System"."gc",
    Exit = "System"."exit",
    CurrentThread = "Thread"."currentThread",
    Print = "Vm"."print",
    FormatDouble = "Vm"."formatDouble",
    SameChars = "Vm"."sameChars",
    Digit = "Vm"."digit",
    ClassName = "Vm"."className",
    IdentityHash = "Vm"."identityHash",
    CaptureTrace = "Vm"."captureTrace",
    FormatTrace = "Vm"."formatTrace",
    BeginInitialization = "Vm"."beginInitialization",
    EndInitialization = "Vm"."endInitialization",
    BeginWait = "Vm"."beginWait",
    EndWait = "Vm"."endWait",
    Notify = "Vm"."wake",
    NextThreadNumber = "Vm"."nextThreadNumber",
    StartThread = "Vm"."startThread",
    SleepUntil = "Vm"."sleepUntil",
    Yield = "Vm"."giveWay",
    MainFailed = "Vm"."mainFailed",
}
