//! The `pdns-proxy` program.

/// Clears memory as it is freed, so that no secret key outlives its use.
#[global_allocator]
static ALLOCATOR: zeroizing_alloc::ZeroAlloc<std::alloc::System> =
    zeroizing_alloc::ZeroAlloc(std::alloc::System);

fn main() -> std::process::ExitCode {
    pdns_proxy::main()
}
