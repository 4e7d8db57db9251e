//! Prints the median milliseconds that spiral-rs takes to answer one query, on every core.
//! It uses AVX2 only under `RUSTFLAGS="-C target-cpu=native"`.

use std::process::ExitCode;
use std::time::Instant;

/// MiB of slots, and the bits of rows and of columns that are its fastest for slots of 16 KiB.
const SHAPES: [(usize, u32, u32); 2] = [(64, 7, 5), (512, 9, 6)];
const QUERIES: usize = 9;

fn main() -> ExitCode {
    let wanted = std::env::args().nth(1).and_then(|mib| mib.parse().ok());
    let Some((mib, rows, columns)) = SHAPES.into_iter().find(|it| Some(it.0) == wanted) else {
        eprintln!("give the cache's size in MiB: 64 or 512");
        return ExitCode::FAILURE;
    };
    let params = spiral_rs::util::params_from_json(&format!(
        r#"{{"n": 2, "nu_1": {rows}, "nu_2": {columns}, "p": 256, "q2_bits": 22, "t_gsw": 7,
            "t_conv": 3, "t_exp_left": 5, "t_exp_right": 5, "instances": 2, "version": 0}}"#
    ));
    // Its time does not depend on the words, so they need not encode anything.
    let words = vec![0x0123_4567_0123_4567; mib << 20];
    let mut client = spiral_rs::client::Client::init(&params);
    let (key, query) = (client.generate_keys(), client.generate_query(1));
    let mut times = [(); QUERIES].map(|()| {
        let start = Instant::now();
        std::hint::black_box(spiral_rs::server::process_query(
            &params, &key, &query, &words,
        ));
        start.elapsed()
    });
    times.sort();
    println!("{}", times[QUERIES / 2].as_secs_f64() * 1000.0);
    ExitCode::SUCCESS
}
