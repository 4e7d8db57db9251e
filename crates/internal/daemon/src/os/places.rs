//! Where the services' files lie.

use std::env::consts::OS;
use std::path::PathBuf;

/// Where the service `program` keeps its state.
pub fn service_state(program: &str) -> PathBuf {
    match OS {
        "linux" => PathBuf::from("/var/lib"),
        "windows" => windows_home(),
        _ => PathBuf::from("/var/db"),
    }
    .join(program)
}

/// Where the way back from a set-up is kept. It exists only while there is one.
pub fn setup_state() -> PathBuf {
    service_state("pdns-setup")
}

/// The folder of the services' configuration.
pub fn service_configuration() -> PathBuf {
    match OS {
        "windows" => windows_home(),
        _ => PathBuf::from("/etc/pir-dns"),
    }
}

/// Users may create folders in `ProgramData`, and so plant files there, but not here.
pub fn windows_home() -> PathBuf {
    let programs = std::env::var_os("ProgramFiles");
    PathBuf::from(programs.unwrap_or_else(|| r"C:\Program Files".into())).join("PDNS")
}
