//! The `pdns-zone` program.

fn main() -> std::process::ExitCode {
    pdns_zone::main()
}
