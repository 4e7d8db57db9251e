//! Gives one key, one query and the same slots to our engine and to spiral-rs's server.

use rand::{Rng, SeedableRng, rngs::StdRng};
use spiral_rs::{client::Client, poly::PolyMatrix, server};

use crate::{
    Database, Protocol, PublicKey, Query, Shape,
    client::sparse::encode_key,
    key::Layout,
    params::{PLANE_BYTES, PLANES, SETS},
    plaintext, seeded,
};

#[test]
fn spiral_rs_decrypts_the_same_slot_from_both_servers() {
    let set = &SETS[0];
    // Its server, unlike ours, needs the second set of expansion keys.
    let params = set.spiral_with(19);
    let shape = Shape::new(set.name, 384).unwrap();
    let index = |slot| {
        shape
            .locate(slot)
            .map(|(row, column)| (row << set.column_bits) | column)
            .unwrap()
    };

    let ours = Database::builder(shape).build().unwrap();
    let mut file = vec![0; params.num_items() * PLANES * PLANE_BYTES];
    let mut rng = StdRng::seed_from_u64(1);
    let mut contents = vec![vec![0; shape.slot_bytes()]; shape.slots() as usize];
    for (slot, content) in (0..).zip(&mut contents) {
        rng.fill_bytes(content);
        ours.write(slot, content).unwrap();
        let planes = plaintext::encode(content, (u64::from(slot) + 1).try_into().unwrap());
        let at = index(slot) * PLANES * PLANE_BYTES;
        file[at..][..PLANES * PLANE_BYTES].copy_from_slice(planes.as_flattened());
    }
    let theirs = server::load_db_from_seek(&params, &mut std::io::Cursor::new(file));

    let mut client = Client::init(&params);
    let their_key = client.generate_keys();
    let (layout, bytes) = (
        Layout::spiral(set, &params),
        encode_key(set, &params, &their_key),
    );
    let our_key = PublicKey::unpack(set, Protocol::V1, &layout, &bytes).unwrap();
    for slot in [0, 203, 383] {
        let their_query = client.generate_query(index(slot));
        let mut bytes = their_query.seed.unwrap().to_vec();
        let body = their_query.ct.as_ref().unwrap().get_poly(1, 0);
        seeded::push_body(body.iter().copied(), &mut bytes);
        let our_query = Query::parse(shape, &bytes).unwrap();
        for answer in [
            server::process_query(&params, &their_key, &their_query, theirs.as_slice()),
            ours.answer(&our_key, &our_query).unwrap(),
        ] {
            assert_eq!(answer.len(), shape.answer_bytes());
            let content = plaintext::decode(client.decode_response(&answer)).unwrap();
            assert!(content == contents[slot as usize], "slot {slot} differs");
        }
    }
}
