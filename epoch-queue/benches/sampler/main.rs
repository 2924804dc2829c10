//! The sampler, beside the truth or a peer. Name some parts to run only those. This needs Linux.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod crowd;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod perf;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod sleepers;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod splits;

fn main() {
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        let parts: [(&str, fn()); 4] = [
            ("splits", splits::main),
            ("waits", sleepers::waits),
            ("idle", sleepers::idle),
            ("crowd", crowd::main),
        ];
        let named = Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with('-')));
        for (name, part) in parts {
            if named.is_empty() || named.iter().any(|it| it == name) {
                part();
            }
        }
    }
}
