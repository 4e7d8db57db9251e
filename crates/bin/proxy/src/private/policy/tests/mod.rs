mod world;

use std::time::Duration;

use hickory_proto::rr::RecordType::{A, AAAA, HTTPS};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use self::world::{ROUND_TRIP, Sent, Slot, Trouble, World, name};
use super::{Found, Timing};

const USUAL: Timing = Timing {
    outage_after: Duration::from_secs(10),
    cover: None,
    is_hopeful: false,
};
const FOR_EVER: Duration = Duration::from_secs(1 << 20);

fn at(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

fn is_query(sent: &Sent) -> bool {
    matches!(sent, Sent::Query(..))
}

/// One server, connected since the start, that has `trouble` from the second second until `end`.
fn troubled(trouble: Trouble, end: Duration) -> World {
    let mut world = World::new(1, USUAL);
    world.servers[0].troubles.push((at(1.0), end, trouble));
    world.run_until(at(1.0));
    world
}

/// Five minutes of browsing with spells of mixed troubles, each spell shorter than `longest` times
/// `outage_after`. The seed decides all but what the slots hold.
fn bad_day(seed: u64, longest: f64, mut slot: impl FnMut() -> Slot) -> World {
    let rng = &mut StdRng::seed_from_u64(seed);
    let timing = Timing {
        outage_after: at(*[10.0, 10.0, 30.0].choose(rng).unwrap()),
        cover: rng.random_bool(0.2).then_some(at(0.1)),
        is_hopeful: rng.random(),
    };
    let mut world = World::new(rng.random_range(1..=2), timing);
    world
        .slots
        .extend((0..40).map(|number| (name(number), slot())));
    for server in &mut world.servers {
        server.upload_time = at(*[0.0, 0.5, 25.0].choose(rng).unwrap());
        let mut time = Duration::ZERO;
        while time < at(300.0) {
            // A spell has ended once the server has had the time to take a key and answer.
            time += server.upload_time + timing.outage_after.mul_f64(rng.random_range(0.7..2.0));
            let end = time
                + timing
                    .outage_after
                    .mul_f64(rng.random_range(0.0..1.2_f64).min(0.999) * longest);
            while time < end {
                let kinds = [
                    Trouble::Stall,
                    Trouble::Busy,
                    Trouble::Restart,
                    Trouble::Cut,
                    Trouble::Full,
                    Trouble::Mute,
                ];
                // The last two outlast their time, by a pause or by a query that is never answered.
                let kinds = &kinds[..if longest > 1.0 { 6 } else { 4 }];
                let until = end.min(time + at(rng.random_range(0.01..12.0)));
                server
                    .troubles
                    .push((time, until, *kinds.choose(rng).unwrap()));
                time = until;
            }
        }
    }
    while world.now < at(300.0) {
        for _ in 0..rng.random_range(1..30) {
            world.want(rng.random_range(0..40), A);
        }
        world.run_until(world.now + at(rng.random_range(0.0..15.0)));
    }
    world.run_until(world.now + at(120.0));
    world
}

/// Threat model: trouble is no miss.
#[test]
fn no_mix_of_short_troubles_sends_a_name_by_the_route_for_misses() {
    for seed in 0..300 {
        let world = bad_day(seed, 1.0, || Slot::Hit(5));
        assert_eq!(world.outages, [], "seed {seed}");
        let is_hit = |found: &Option<_>| matches!(found, Some((_, Found::Answer(_))));
        assert!(world.found.iter().all(is_hit), "seed {seed}");
    }
}

/// Threat model: trouble is no miss.
#[test]
fn no_long_outage_spoiled_slot_or_resolver_without_room_passes_for_a_miss() {
    let (mut outages, mut spoiled) = (0, 0);
    for seed in 0..150 {
        let rng = &mut StdRng::seed_from_u64(!seed);
        let world = bad_day(seed, 6.0, || {
            *[Slot::Hit(5), Slot::Spoiled].choose(rng).unwrap()
        });
        for found in &world.found {
            match found {
                Some((_, Found::Answer(_) | Found::Crowded)) => {}
                Some((_, Found::Spoiled)) => spoiled += 1,
                Some((_, Found::Outage)) => outages += 1,
                _ => panic!("seed {seed}: a lookup missed, or never ended"),
            }
        }
    }
    assert!(outages > 1000 && spoiled > 1000, "{outages}, {spoiled}");
}

#[test]
fn a_name_that_is_asked_for_as_the_network_returns_is_waited_for() {
    for seconds in 15..45 {
        let back = at(seconds.into());
        let mut world = World::new(
            1,
            Timing {
                is_hopeful: true,
                ..USUAL
            },
        );
        world.servers[0]
            .troubles
            .push((at(1.0), back, Trouble::Cut));
        for (number, time) in [at(1.0), back - at(0.8)].into_iter().enumerate() {
            world.run_until(time);
            world.want(number, A);
        }
        world.run_until(back + at(1.0));
        use Found::{Answer, Outage};
        assert!(
            matches!(world.found[..], [Some((_, Outage)), Some((_, Answer(_)))]),
            "{seconds}"
        );
    }
}

/// Threat model: fixed times.
#[test]
fn what_is_sent_is_the_same_whatever_the_slots_hold() {
    let slots = [
        Slot::Hit(1),
        Slot::Hit(15),
        Slot::Hit(3600),
        Slot::Miss,
        Slot::Spoiled,
    ];
    for seed in 0..80 {
        let (rng, longest) = (
            &mut StdRng::seed_from_u64(!seed),
            [1.0, 6.0][seed as usize % 2],
        );
        let mixed = bad_day(seed, longest, || *slots.choose(rng).unwrap());
        assert!(mixed.times(is_query).len() > 10);
        assert!(
            mixed.sent == bad_day(seed, longest, || Slot::Miss).sent,
            "seed {seed}"
        );
    }
}

#[test]
fn one_query_speaks_for_every_type_for_a_minute_and_a_brief_hit_stays_a_hit() {
    let mut world = World::new(1, USUAL);
    world.slots.insert(name(0), Slot::Hit(5));
    [A, AAAA, HTTPS]
        .into_iter()
        .for_each(|kind| world.want(0, kind));
    for second in [59.0, 61.0] {
        world.run_until(at(second));
        world.want(0, A);
    }
    world.run_until(at(62.0));
    assert_eq!(world.times(is_query), [ROUND_TRIP, at(61.0)]);
    assert!(matches!(&world.found[3], Some((_, Found::Answer(it))) if it.answers[0].ttl == 1));
}

#[test]
fn trouble_that_lasts_is_an_outage_which_counts_its_names_and_ends_with_an_answer() {
    for trouble in [
        Trouble::Stall,
        Trouble::Busy,
        Trouble::Restart,
        Trouble::Cut,
        Trouble::Mute,
        Trouble::Full,
    ] {
        let mut world = troubled(trouble, at(100.0));
        world.want(0, A);
        world.run_until(at(50.0));
        [(0, AAAA), (1, A), (1, AAAA)]
            .into_iter()
            .for_each(|(name, kind)| world.want(name, kind));
        world.run_until(at(115.0));
        world.want(2, A);
        world.run_until(at(116.0));

        let [(began, true), (ended, false)] = world.outages[..] else {
            panic!("{trouble:?}: {:?}", world.outages);
        };
        assert!(
            (at(11.0)..at(13.1)).contains(&began) && ended >= at(100.0),
            "{trouble:?}"
        );
        let failed_by = |lookup: usize, time| matches!(world.found[lookup], Some((when, Found::Outage)) if when <= time);
        assert!(failed_by(0, began) && failed_by(3, at(50.1)), "{trouble:?}");
        assert_eq!(world.lost_names, 2, "{trouble:?}");
        assert!(
            matches!(world.found[4], Some((_, Found::Answer(_)))),
            "{trouble:?}"
        );
    }
}

#[test]
fn a_failing_server_is_tried_ever_more_rarely_but_at_once_for_a_lookup() {
    let mut world = troubled(Trouble::Restart, at(600.0));
    world.want(0, A);
    world.run_until(at(599.0));
    let tries = world.times(|sent| *sent == Sent::Connect(0));
    let pauses = Vec::from_iter(tries[1..].windows(2).map(|pair| pair[1] - pair[0]));
    assert!(pauses[0] < at(0.5) && (at(10.0)..at(11.0)).contains(pauses.last().unwrap()));

    world.servers[0].troubles[0].1 = world.now;
    world.want(1, A);
    world.run_until(at(600.0));
    assert!(matches!(world.found[1], Some((_, Found::Answer(_)))));
}

#[test]
fn a_busy_server_is_asked_again_when_it_said_and_for_one_name_at_first() {
    let mut world = troubled(Trouble::Busy, at(2.5));
    (0..20).for_each(|number| world.want(number, A));
    world.run_until(at(3.1));
    let times = world.times(is_query);
    assert_eq!(times[..16], [at(1.0); 16]);
    assert_eq!(times.len(), 18);
    assert!(
        times[15..]
            .windows(2)
            .all(|pair| pair[1] - pair[0] >= at(1.0))
    );
}

#[test]
fn a_server_that_takes_keys_for_ever_is_out_in_the_end() {
    let mut world = World::new(1, USUAL);
    world.servers[0].upload_time = at(1000.0);
    world.want(0, A);
    world.run_until(at(140.0));
    assert!(matches!(world.found[0], Some((when, Found::Outage)) if when > at(120.0)));
}

#[test]
fn a_second_server_overtakes_a_silent_one_until_that_answers_again() {
    let mut world = World::new(2, USUAL);
    world.servers[0]
        .troubles
        .push((at(1.0), at(30.0), Trouble::Mute));
    for (number, second) in [1.0, 3.0, 60.0].into_iter().enumerate() {
        world.run_until(at(second));
        world.want(number, A);
    }
    world.run_until(at(61.0));
    let asked = |server, number| world.times(|sent| *sent == Sent::Query(server, name(number)));
    assert_eq!([asked(0, 0), asked(1, 0)], [[at(1.0)], [at(2.0)]]);
    assert_eq!([asked(0, 1), asked(1, 1)], [vec![], vec![at(3.0)]]);
    assert_eq!([asked(0, 2), asked(1, 2)], [vec![at(60.0)], vec![]]);
    assert_eq!(world.outages, []);
}

/// Threat model: short-lived keys.
#[test]
fn a_key_is_renewed_daily_and_after_a_move_and_for_nothing_else() {
    let mut world = World::new(1, USUAL);
    let troubles = [Trouble::Restart, Trouble::Busy, Trouble::Cut, Trouble::Mute];
    for (hour, trouble) in (0..).zip(troubles) {
        let start = world.now + at(3600.0);
        world.servers[0]
            .troubles
            .push((start, start + at(600.0), trouble));
        world.slots.insert(name(hour), Slot::Spoiled);
        for time in [start, start + at(700.0)] {
            world.run_until(time);
            world.want(hour, A);
        }
    }
    world.run_until(at(100_000.0));
    world.policy.moved(world.instant());
    world.run_until(at(200_000.0));
    let renewals = world.times(|sent| *sent == Sent::NewKey);
    let minutes = Vec::from_iter(renewals.iter().map(|time| time.as_secs() / 60));
    assert_eq!(minutes, [1439, 100_000 / 60, 100_000 / 60 + 1439]);
}

/// Threat model: even cover.
#[test]
fn under_cover_each_interval_has_one_query_real_or_dummy() {
    let cover = Some(at(0.25));
    let mut world = World::new(1, Timing { cover, ..USUAL });
    world.run_until(at(2.1));
    (0..70).for_each(|number| world.want(number, A));
    world.run_until(at(30.0));
    let turns = Vec::from_iter((1..=120).map(|turn| at(0.25) * turn));
    assert_eq!(world.times(is_query), turns);
    let count = |is_meant: fn(&Found) -> bool| {
        world
            .found
            .iter()
            .flatten()
            .filter(|it| is_meant(&it.1))
            .count()
    };
    assert_eq!(count(|found| matches!(found, Found::Answer(_))), 61);
    assert_eq!(count(|found| matches!(found, Found::Crowded)), 9);
}

#[test]
fn the_hot_list_is_fetched_on_a_schedule_that_no_lookup_changes() {
    let fetches = |lookups| {
        let mut world = troubled(Trouble::Busy, at(15.0));
        for number in 0..lookups {
            world.want(number, A);
            world.run_until(world.now + at(0.3));
        }
        world.run_until(at(65.0));
        let times = world.times(|sent| *sent == Sent::HotList(0));
        Vec::from_iter(times.iter().map(Duration::as_millis))
    };
    assert_eq!(
        fetches(0),
        [40, 10_040, 20_040, 30_040, 40_040, 50_040, 60_040]
    );
    assert_eq!(fetches(200), fetches(0));
}

#[test]
fn a_query_in_flight_serves_nobody_who_comes_after_a_flush() {
    let mut world = troubled(Trouble::Stall, at(2.0));
    world.want(0, A);
    world.run_until(at(1.5));
    world.policy.forget(|_| true);
    world.run_until(at(3.0));
    world.want(0, A);
    world.servers[0]
        .troubles
        .push((at(3.0), FOR_EVER, Trouble::Stall));
    world.run_until(at(3.5));
    world.policy.forget(|forgotten| *forgotten == name(0));
    world.want(0, A);
    world.run_until(at(4.0));
    assert!(world.found[0].is_some());
    assert_eq!(world.times(is_query), [1.0, 3.0, 3.5].map(at));
}

#[test]
fn a_fault_in_the_set_up_fails_lookups_until_it_is_mended_and_never_leaks() {
    for refusal in [
        pdns_client::Error::Protocol(2),
        pdns_client::Error::Unauthorized,
    ] {
        // From the start, and after the resolver has worked.
        for begins in [0.0, 30.0] {
            refuse_then_mend(refusal.clone(), at(begins));
        }
    }
}

fn refuse_then_mend(refusal: pdns_client::Error, begins: Duration) {
    let mut world = World::new(1, USUAL);
    if !begins.is_zero() {
        world.run_until(begins);
    }
    world.servers[0].refusal = Some(refusal);
    for number in 0..3 {
        world.want(number, A);
        world.run_until(world.now + at(60.0));
    }
    world.servers[0].refusal = None;
    world.run_until(world.now + at(60.0));
    world.slots.insert(name(3), Slot::Hit(60));
    world.want(3, A);
    world.run_until(world.now + at(1.0));

    let found = Vec::from_iter(world.found.iter().flatten().map(|(_, found)| found));
    use Found::{Answer, Unsuitable};
    assert!(matches!(
        found[..],
        [Unsuitable, Unsuitable, Unsuitable, Answer(_)]
    ));
    assert_eq!(world.outages, []);
}
