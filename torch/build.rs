//! Records where libtorch is in the executable, so that nobody has to set `LD_LIBRARY_PATH`.

use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // A release is for other machines, where `syrinx` tells it the place.
    println!("cargo::rerun-if-env-changed=SYRINX_PORTABLE");
    if std::env::var_os("SYRINX_PORTABLE").is_some() {
        return Ok(());
    }
    let Some(libraries) = std::env::var_os("DEP_TCH_LIBTORCH_LIB").map(PathBuf::from) else { return Ok(()) };
    // `./do` writes it anew whenever it points the links elsewhere.
    let stamp = libraries.with_file_name("build-version");
    if stamp.exists() {
        println!("cargo::rerun-if-changed={}", stamp.display());
    }
    // Through the links and out of the checkout, which an installed executable may outlive.
    let library = libraries.join(format!("libtorch_cpu{}", std::env::consts::DLL_SUFFIX)).canonicalize()?;
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", library.parent().unwrap_or(&libraries).display());
    Ok(())
}
