//! A cache and its readers, with real encryption.

use std::time::Duration;

use pdns_cache::wire::hickory_proto::op::{Message, OpCode, Query};
use pdns_cache::wire::hickory_proto::rr::rdata::A;
use pdns_cache::wire::hickory_proto::rr::{Name, RData, Record, RecordType};
use pdns_cache::{Cache, Entry, Error, Identity, Layout, Lookup, Reader, Standing, Timestamp};

const NOW: Timestamp = Timestamp::from_secs(1_800_000_000);

fn name(number: u32) -> Name {
    Name::from_ascii(format!("n{number}.example.")).unwrap()
}

fn entry(cache: &Cache, number: u32) -> Entry {
    let mut response = Message::response(0, OpCode::Query);
    response.add_query(Query::query(name(number), RecordType::A));
    response.add_answer(Record::from_rdata(
        name(number),
        300,
        RData::A(A(number.into())),
    ));
    let entry = Entry::builder(&name(number), NOW)
        .response(&response)
        .server(&name(0).base_name(), [192, 0, 2, 53].into());
    entry.build(cache.layout().salt()).unwrap()
}

fn pair() -> (Cache, Reader) {
    let cache = Cache::new(1 << 20).unwrap();
    let reader = Reader::new(cache.layout()).unwrap();
    cache.register(reader.public_key(), NOW).unwrap();
    (cache, reader)
}

#[test]
fn a_name_is_a_signed_miss_then_a_hit_then_a_shortcut() {
    let (cache, reader) = pair();
    let ask = |age| {
        let (query, pending) = reader.query(&name(1));
        assert!(query.len() == cache.query_bytes());
        let answer = cache.answer(&query, NOW.plus(age)).unwrap();
        assert_eq!(answer.len(), reader.answer_bytes());
        let reading = pending.open(&answer);
        assert!(reading.slot.is_some());
        reading.lookup
    };
    assert!(matches!(ask(0), Lookup::Miss));

    cache.insert(&entry(&cache, 1), NOW).unwrap();
    let Lookup::Hit(hit) = ask(100) else {
        panic!("no hit")
    };
    let ttl = |age| {
        hit.answer(RecordType::A, Duration::from_secs(age))
            .map(|reply| reply.answers[0].ttl)
    };
    assert_eq!([0, 199, 200].map(ttl), [Some(200), Some(1), None]);
    assert!(matches!(ask(300), Lookup::Expired(shortcut) if shortcut.zone == name(0).base_name()));

    assert!(cache.remove(&cache.layout().digest(&name(1))));
    assert!(matches!(ask(0), Lookup::Miss));
    assert_eq!((cache.usage().entries, cache.usage().entry_bytes), (0, 0));
}

#[test]
fn a_full_cache_is_as_dense_as_the_paper_and_answers_a_batch_in_order() {
    let (cache, reader) = pair();
    for number in 0..50_000 {
        cache.insert(&entry(&cache, number), NOW).unwrap();
    }
    let usage = cache.usage();
    assert!(
        usage.entries >= (1 << 20) / 31 && usage.entry_bytes <= usage.capacity,
        "{usage:?}"
    );
    assert_eq!(cache.entries().count(), usage.entries);

    let numbers = 49_990..50_000;
    let (queries, pending): (Vec<_>, Vec<_>) = numbers
        .clone()
        .map(|number| reader.query(&name(number)))
        .unzip();
    let accepted: Vec<_> = queries
        .iter()
        .map(|query| cache.accept(query, NOW).unwrap())
        .collect();
    for ((pending, answer), number) in pending
        .into_iter()
        .zip(cache.answer_batch(&accepted, NOW).unwrap())
        .zip(numbers)
    {
        assert!(
            matches!(pending.read(&answer), Lookup::Hit(hit) if *hit.entry() == entry(&cache, number))
        );
    }
}

/// Threat model: one size.
#[test]
fn queries_and_answers_have_one_size_whatever_the_name_and_however_full_its_slot() {
    let (cache, reader) = pair();
    let longest = Name::from_ascii(format!("{}.", "a".repeat(62)).repeat(4)).unwrap();
    let query_bytes = reader.query(&name(1)).0.len();
    // A plane that no slot reaches is never read, so the fills cross every plane's edge.
    for added in [0..0, 0..1, 1..10_000, 10_000..20_000, 20_000..50_000] {
        for number in added {
            cache.insert(&entry(&cache, number), NOW).unwrap();
        }
        for asked in [&Name::root(), &name(0), &longest] {
            let query = reader.query(asked).0;
            assert_eq!(query.len(), query_bytes);
            assert_eq!(
                cache.answer(&query, NOW).unwrap().len(),
                reader.answer_bytes()
            );
        }
    }
}

#[test]
fn a_spoiled_or_substituted_answer_is_a_miss_without_evidence() {
    let (cache, reader) = pair();
    cache.insert(&entry(&cache, 0), NOW).unwrap();
    let slot = |number| {
        cache
            .layout()
            .slot_of(&cache.layout().digest(&name(number)))
    };
    let elsewhere = (1..).find(|&number| slot(number) != slot(0)).unwrap();
    let other = cache
        .answer(&reader.query(&name(elsewhere)).0, NOW)
        .unwrap();
    for answer in [&other[..], &other[..100], &vec![1; other.len()], &[]] {
        let reading = reader.query(&name(0)).1.open(answer);
        assert!(matches!(reading.lookup, Lookup::Miss) && reading.slot.is_none());
    }
}

#[test]
fn each_bad_request_has_its_error() {
    let identity = Identity::from_bytes(&Identity::generate().to_bytes()).unwrap();
    let sized = |size| {
        Cache::builder(size)
            .identity(identity.clone())
            .build()
            .unwrap()
    };
    let (cache, resized) = (sized(1 << 20), sized(2 << 20));
    let reader = Reader::new(cache.layout()).unwrap();
    let (key, query) = (reader.public_key(), reader.query(&name(0)).0);

    assert!(matches!(cache.answer(&query, NOW), Err(Error::UnknownKey)));
    assert!(matches!(
        cache.answer(&query[..query.len() - 1], NOW),
        Err(Error::Pir(_))
    ));
    assert!(matches!(cache.answer(&[], NOW), Err(Error::Wire(_))));
    assert!(matches!(
        cache.register(&key[..key.len() - 1], NOW),
        Err(Error::Pir(_))
    ));
    assert!(matches!(
        resized.answer(&query, NOW),
        Err(Error::OtherLayout)
    ));
    assert!(matches!(
        resized.register(key, NOW),
        Err(Error::OtherLayout)
    ));

    let weak = Layout::new("weak", 1, identity.salt(), *cache.layout().verifying_key()).unwrap();
    assert!(matches!(Reader::new(&weak), Err(Error::Pir(_))));
}

#[test]
fn a_kept_key_is_fetched_when_memory_lacks_it_and_no_other_will_do() {
    let cache = Cache::builder(1 << 20).key_memory(0).build().unwrap();
    cache.insert(&entry(&cache, 1), NOW).unwrap();
    let [old, new] = [(); 2].map(|()| Reader::new(cache.layout()).unwrap());
    for (reader, other) in [(&old, &new), (&new, &old)] {
        cache.register_kept(reader.public_key(), NOW).unwrap();
        let (query, pending) = reader.query(&name(1));
        let accept =
            |from: &Reader| cache.accept_with(&query, NOW, |_| Some(from.public_key().into()));
        assert!(matches!(accept(other), Err(Error::UnknownKey)));
        let answers = cache.answer_batch(&[accept(reader).unwrap()], NOW).unwrap();
        assert!(matches!(pending.read(&answers[0]), Lookup::Hit(_)));
    }
    assert_eq!(cache.usage().key_bytes, 0);
}

#[test]
fn a_refused_insert_and_a_needless_removal_leave_the_slot_as_it_was_signed() {
    let (cache, reader) = pair();
    (0..50_000).for_each(|number| cache.insert(&entry(&cache, number), NOW).unwrap());
    let signed = |now| {
        let (query, pending) = reader.query(&name(50_000));
        pending.open(&cache.answer(&query, now).unwrap()).slot
    };
    let (before, stranger) = (signed(NOW), entry(&cache, 50_000));
    let refusal = cache.insert_as(&stranger, Standing::Pushed(1), NOW);
    assert!(matches!(refusal, Err(Error::SlotFull)) && !cache.remove(&stranger.digest()));
    assert!(before.is_some() && signed(NOW.plus(1)) == before);
}

#[test]
fn an_answer_as_committed_signs_nothing() {
    let (cache, reader) = pair();
    let hits = || {
        let (query, pending) = reader.query(&name(1));
        let answers = cache.answer_as_committed(&[cache.accept(&query, NOW).unwrap()], NOW);
        matches!(pending.read(&answers.unwrap()[0]), Lookup::Hit(_))
    };
    cache.commit(NOW).unwrap();
    cache.insert(&entry(&cache, 1), NOW).unwrap();
    assert!(!hits());
    cache.commit(NOW).unwrap();
    assert!(hits());
}
