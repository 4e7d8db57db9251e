use std::time::Duration;

use pdns_wire::hickory_proto::op::Edns;
use pdns_wire::{
    AnswerMessage, Challenge, Error, KeyId, KeyUpload, Manifest, MissProof, NameBatch, Push,
    PushRequest, QueryMessage,
};

use super::*;

#[test]
fn a_manifest_ignores_new_members_and_refuses_broken_ones() {
    let mut manifest = Manifest::new(layout());
    manifest.limits.keys_per_hour = Some(5);
    let json = manifest.to_json();
    let edited = |old, new| Manifest::parse(json.replace(old, new).as_bytes());
    assert_eq!(edited("\"slots\"", "\"later\":[1],\"slots\""), Ok(manifest));
    assert_eq!(
        edited("\"version\":1", "\"version\":2"),
        Err(Error::Version(2))
    );
    assert_eq!(
        edited(":1000", ":0"),
        Err(Error::Malformed("number of slots"))
    );
    assert_eq!(edited("\"0707", "\"07"), Err(Error::Malformed("salt")));
    assert_eq!(
        edited("\"test\"", "\"a\\nb\""),
        Err(Error::Malformed("parameter set's id"))
    );
    assert_eq!(
        edited("_ms\":0", "_ms\":99999999999").unwrap().push_delay,
        Duration::from_secs(600)
    );
}

#[test]
fn frames_read_back_and_check_their_version() {
    let query = QueryMessage::new(layout().id(), KeyId::of(b"key"), b"query");
    let (upload, answer) = (
        KeyUpload::new(layout().id(), b"key"),
        AnswerMessage::new(NOW, b"answer"),
    );
    assert_eq!(QueryMessage::parse(&query.to_vec()), Ok(query));
    assert_eq!(KeyUpload::parse(&upload.to_vec()), Ok(upload));
    assert_eq!(AnswerMessage::parse(&answer.to_vec()), Ok(answer));
    assert_eq!(
        QueryMessage::parse(&query.to_vec()[..32]),
        Err(Error::Truncated)
    );
    assert_eq!(QueryMessage::parse(&[2; 64]), Err(Error::Version(2)));
}

#[test]
fn the_options_cross_a_dns_message() {
    let request = PushRequest::new("192.0.2.1:443".parse().unwrap(), name("pir.example."));
    assert_eq!(
        request.to_vec(),
        b"\x01\x01\xbb\x04\xc0\0\x02\x01\x03pir\x07example\0"
    );
    let proof = MissProof::new(Challenge::new([3; 16]), vec![4; 12_000]);

    let (mut message, mut edns) = (Message::query(), Edns::new());
    for option in [
        request.to_option(),
        proof.challenge.to_option(),
        proof.to_option(),
    ] {
        edns.options_mut().insert(option);
    }
    message.set_edns(edns);
    let message = Message::from_vec(&message.to_vec().unwrap()).unwrap();
    assert_eq!(PushRequest::find(&message), Some(Ok(request)));
    assert_eq!(Challenge::find(&message), Some(Ok(proof.challenge)));
    assert_eq!(MissProof::find(&message), Some(Ok(proof)));
    assert_eq!(
        PushRequest::parse(b"\x01\x01\xbb\x04\0\0\0\0\xc0\x0c"),
        Err(Error::Malformed("name"))
    );
    assert_eq!(Challenge::parse(&[1; 18]), Err(Error::TrailingBytes));
}

#[test]
fn a_push_speaks_of_one_name_and_drops_what_could_identify_a_client() {
    let plain = response(
        "a.example.",
        RecordType::A,
        &[address("a.example.", 60, 1)],
        &[],
    );
    let mut marked = plain.clone();
    marked.metadata.id = 77;
    marked.set_edns(Edns::new());
    let push = |owner, responses| Push::new(name(owner), responses);
    let bytes = push("A.example.", vec![marked]).unwrap().to_vec().unwrap();
    assert_eq!(Push::parse(&bytes), push("a.example.", vec![plain.clone()]));
    assert_eq!(
        push("b.example.", vec![plain.clone()]),
        Err(Error::Malformed("pushed question"))
    );
    assert_eq!(
        push("a.example.", vec![plain; 9]),
        Err(Error::TooLarge("push"))
    );
}

#[test]
fn a_batch_of_names_is_bounded() {
    let batch = NameBatch::new(vec![name("a.example."); 256]).unwrap();
    assert_eq!(NameBatch::parse(&batch.to_vec()).as_ref(), Ok(&batch));
    assert_eq!(
        NameBatch::parse(&[batch.to_vec(), vec![0]].concat()),
        Err(Error::TooLarge("batch of names"))
    );
}
