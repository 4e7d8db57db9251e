//! The editor, on a stepped clock.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use hickory_proto::dnssec::Algorithm;
use hickory_proto::dnssec::rdata::{DNSSECRData, RRSIG, SigInput};
use hickory_proto::op::{Message, OpCode, Query};
use hickory_proto::rr::rdata::SOA;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use pdns_wire::{Digest, Entry, HotList, Salt, Timestamp};

use super::editor::{HotEditor, HotSize};
use crate::List;

const SALT: Salt = Salt::new([1; 16]);

struct Desk {
    editor: HotEditor,
    list: Arc<List>,
    held: HashMap<Digest, Entry>,
    now: Timestamp,
}

impl Desk {
    fn new(size: HotSize, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let names = names.into_iter().map(|text| name(text.as_ref()));
        Self {
            editor: HotEditor::new(size, SALT),
            list: Arc::new(List::new(names, &SALT)),
            held: HashMap::new(),
            now: Timestamp::from_secs(1_800_000_000),
        }
    }

    /// Holds `data` as the answer for A, and a denial with this moment's serial for AAAA.
    fn renew(&mut self, owner: &str, data: impl IntoIterator<Item = RData>) {
        let (owner, zone) = (name(owner), name("example"));
        let record = |data| Record::from_rdata(owner.clone(), 60, data);
        let [mut a, mut aaaa] = [RecordType::A, RecordType::AAAA].map(|kind| {
            let mut response = Message::response(0, OpCode::Query);
            response.add_query(Query::query(owner.clone(), kind));
            response
        });
        a.add_answers(data.into_iter().map(record));
        let soa = SOA::new(zone.clone(), zone.clone(), self.now.as_secs(), 1, 1, 1, 60);
        aaaa.add_authority(Record::from_rdata(zone, 60, RData::SOA(soa)));
        let entry = Entry::builder(&owner, self.now).response(&a);
        let entry = entry.response(&aaaa).build(&SALT).unwrap();
        self.held.insert(entry.digest(), entry);
    }

    fn after(&mut self, seconds: u32) -> HotList {
        self.now = self.now.plus(seconds);
        let held = |digest: &_| self.held.get(digest).cloned();
        self.editor.edit(&self.list, held, self.now)
    }
}

fn name(text: &str) -> Name {
    Name::from_ascii(format!("{text}.")).unwrap()
}

fn address(number: u32) -> RData {
    RData::A(Ipv4Addr::from(number).into())
}

fn signature(expires: Timestamp) -> RData {
    let input = SigInput {
        type_covered: RecordType::A,
        algorithm: Algorithm::ED25519,
        num_labels: 2,
        original_ttl: 60,
        sig_expiration: expires.as_secs().into(),
        sig_inception: 0.into(),
        key_tag: 1,
        signer_name: name("example"),
    };
    RData::DNSSEC(DNSSECRData::RRSIG(RRSIG::from_sig(input, vec![7; 64])))
}

fn find<'a>(list: &'a HotList, owner: &str) -> Option<&'a Entry> {
    list.find(&SALT.digest(&name(owner)))
}

#[test]
fn a_new_expiry_order_or_serial_is_no_change_and_a_new_address_is() {
    let mut desk = Desk::new(HotSize::Names(1), ["a.example"]);
    desk.renew("a.example", [1, 2].map(address));
    let first = desk.after(50);
    desk.renew("a.example", [2, 1].map(address));
    assert_eq!(desk.after(50).entries(), first.entries());

    desk.renew("a.example", [2, 3].map(address));
    let moved = desk.after(10);
    let answer = moved.entries()[0].answer(&name("a.example"), RecordType::A, desk.now);
    let data: Vec<_> = answer
        .unwrap()
        .answers
        .into_iter()
        .map(|it| it.data)
        .collect();
    assert_eq!(data, [2, 3].map(address));
}

#[test]
fn a_name_outlasts_a_late_renewal_but_not_a_missing_one() {
    let mut desk = Desk::new(HotSize::Names(1), ["a.example"]);
    desk.renew("a.example", [address(1)]);
    assert_eq!(desk.after(0).entries().len(), 1);
    assert_eq!(desk.after(80).entries().len(), 1);
    assert_eq!(desk.after(10).entries().len(), 0);
}

#[test]
fn a_new_signature_goes_out_only_when_the_old_one_nears_its_end() {
    let mut desk = Desk::new(HotSize::Names(1), ["a.example"]);
    let mut resign = |validity| {
        desk.renew(
            "a.example",
            [address(1), signature(desk.now.plus(validity))],
        );
        desk.after(50).entries()[0].clone()
    };
    let first = resign(1000);
    let kept = (0..20).take_while(|_| resign(1000) == first).count();
    assert_eq!(kept, 6, "it is replaced ten minutes before it expires");

    let mut desk = Desk::new(HotSize::Names(1), ["a.example"]);
    desk.renew("a.example", [address(1), signature(desk.now.plus(100))]);
    assert_eq!(desk.after(0).entries()[0].expires(), desk.now.plus(60));
}

#[test]
fn a_pattern_is_hot_at_any_rank_and_never_without_its_exceptions() {
    let names = ["a.example", "odd.f.example", "*.f.example", "*.g.example"];
    let mut desk = Desk::new(HotSize::Names(1), names);
    names[..3]
        .iter()
        .for_each(|it| desk.renew(it, [address(1)]));
    desk.renew("*.g.example", []);
    let list = desk.after(0);
    assert!(find(&list, "*.f.example").unwrap().is_live(desk.now));
    assert!(!find(&list, "odd.f.example").unwrap().is_live(desk.now));
    assert_eq!(find(&list, "*.g.example"), None, "it has no address");
}

#[test]
fn auto_rests_names_that_change_when_the_budget_is_overdrawn_and_a_number_never_does() {
    let names: Vec<_> = (0..1000).map(|rank| format!("n{rank}.example")).collect();
    for (size, left) in [(HotSize::Auto, 2), (HotSize::Names(3), 3)] {
        let mut desk = Desk::new(size, &names);
        let version = |desk: &mut Desk, spent| {
            let moved = desk.now.as_secs();
            for (owner, number) in names.iter().zip([moved, moved, 1]) {
                desk.renew(owner, [address(number)]);
            }
            let list = desk.after(10);
            desk.editor.spent(spent, desk.now);
            list
        };
        version(&mut desk, 3_000_000);
        version(&mut desk, 3_000_000);
        let list = version(&mut desk, 0);
        assert_eq!(list.entries().len(), left);
        assert!(find(&list, &names[0]).and(find(&list, &names[2])).is_some());

        desk.after(6 * 3600);
        assert_eq!(version(&mut desk, 0).entries().len(), 3);
    }
    assert_eq!(HotSize::Auto.of(names.len() - 1), 0);
}
