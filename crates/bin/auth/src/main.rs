//! The `pdns-auth` program.

fn main() -> std::process::ExitCode {
    pdns_auth::main()
}
