use bytemuck::Zeroable;

use super::{expand::Expansion, fold::fold, scan::Columns, *};
use crate::{
    answer::Packed,
    params::{PLANES, TILE_COLUMNS},
    suite::noise::assert_margins,
    torus::Ciphertext,
};

/// Stored columns that stand in for all of them. An odd count, so that no fold meets two equal.
const DISTINCT_COLUMNS: usize = 11;

fn on(kernel: Kernel) -> impl Fn(Shape) -> Cpu {
    move |shape| Cpu::new(shape, kernel, 0).unwrap()
}

fn deepest(cpu: &Cpu, key: &dyn UnpackedKey, query: &Query) -> Packed {
    let (kernel, set) = (cpu.kernel, cpu.shape.set);
    let key = downcast(&[(key, query)]).unwrap()[0].0;
    let (all, tile) = (1 << set.column_bits, TILE_COLUMNS);
    let widest = Shape::new(set.name, (all / tile * tile) as u32 * (1 << set.row_bits)).unwrap();
    let mut expansion = [Expansion::new(widest).unwrap()];
    let mut columns = Columns::new(cpu.shape, 1).unwrap();
    cpu.run(|matrix, _| {
        expansion[0].expand(kernel, key, query);
        columns.scan(kernel, matrix, &expansion);
        let mut planes = <[Ciphertext; PLANES]>::zeroed();
        for (plane, to) in planes.iter_mut().enumerate() {
            let load =
                |column, to: &mut _| columns.load(kernel, 0, plane, column % DISTINCT_COLUMNS, to);
            fold(kernel, expansion[0].selectors(), 0..all, &load, to);
        }
        pack::pack(kernel, key, &planes)
    })
}

crate::test_engine!(|shape| crate::Database::builder(shape).build().unwrap());

/// The other kernels with fused products give the same bits as the best.
#[test]
fn every_parameter_set_keeps_its_noise_margin() {
    assert_margins(on(Kernel::best()), deepest);
}

#[test]
fn every_parameter_set_keeps_its_noise_margin_where_products_are_rounded_twice() {
    assert_margins(on(Kernel::portable()), deepest);
}

#[cfg(target_os = "linux")]
#[test]
fn threads_get_a_core_each_only_if_they_are_as_many_as_the_cores() {
    let cores = |_: rayon::BroadcastContext<'_>| {
        let allowed = sched_getaffinity(None).unwrap();
        Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&it| allowed.is_set(it)))
    };
    let all = sched_getaffinity(None).unwrap().count() as usize;
    for (threads, each, distinct) in [(all, 1, all), (all + 1, all, 1)] {
        let cpu = Cpu::new(Shape::for_capacity(1).unwrap(), Kernel::best(), threads).unwrap();
        cpu.pin();
        let sets = std::collections::BTreeSet::from_iter(cpu.threads.broadcast(cores));
        assert!(sets.len() == distinct && sets.iter().all(|set| set.len() == each));
    }
}
