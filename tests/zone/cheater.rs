//! Makes a running member cheat, from outside. It stands between the replica and its CometBFT,
//! inverts the shares in each statement, and signs that again with the member's key.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};
use data_encoding::BASE64;
use frost_ed25519::round1::SigningCommitments;
use frost_ed25519::round2::SignatureShare;
use pdns_testbed::Program;
use ring::hkdf::{HKDF_SHA256, Salt};
use ring::signature::Ed25519KeyPair;

/// The numbers of `Purpose::Statements`, `Transaction::Statement` and `Statement::Shares`.
const PURPOSE: u8 = 2;
const STATEMENT: u8 = 1;
const SHARES: u8 = 5;

struct Cheater {
    cometbft: PathBuf,
    chain: [u8; 32],
    key: Ed25519KeyPair,
}

/// It lasts until the member's CometBFT starts again.
pub(crate) fn corrupt(member: &Program) -> Result<()> {
    let secret = fs::read(member.path("state/member.key"))?;
    let (root, mut seed) = (
        Salt::new(HKDF_SHA256, b"pdns-zone member 1").extract(&secret),
        [0; 32],
    );
    let derived = root.expand(&[&[PURPOSE]], HKDF_SHA256);
    derived.and_then(|it| it.fill(&mut seed)).unwrap();
    let cheater = Arc::new(Cheater {
        cometbft: member.path("state/cometbft/real.sock"),
        // It follows the snapshot's checksum and its format.
        chain: fs::read(member.path("state/snapshot-0"))?[33..65].try_into()?,
        key: Ed25519KeyPair::from_seed_unchecked(&seed).unwrap(),
    });
    let socket = member.path("state/cometbft/rpc.sock");
    fs::rename(&socket, &cheater.cometbft)?;
    let listener = UnixListener::bind(socket)?;
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let cheater = Arc::clone(&cheater);
            thread::spawn(move || cheater.pass_on(stream));
        }
    });
    Ok(())
}

impl Cheater {
    /// A replica makes one call on each connection.
    fn pass_on(&self, mut replica: UnixStream) -> Result<()> {
        let (mut request, mut head) = (BufReader::new(&replica), String::new());
        while !head.ends_with("\r\n\r\n") {
            ensure!(request.read_line(&mut head)? > 0);
        }
        let length = head
            .lines()
            .find_map(|it| it.strip_prefix("content-length: "));
        let mut call = String::new();
        request
            .take(length.context("no length")?.parse()?)
            .read_to_string(&mut call)?;
        let parsed: serde_json::Value = serde_json::from_str(&call)?;
        if let Some(honest) = parsed["params"]["tx"].as_str()
            && let Some(forged) = self.invert(&BASE64.decode(honest.as_bytes())?)
        {
            call = call.replace(honest, &BASE64.encode(&forged));
        }
        let mut cometbft = UnixStream::connect(&self.cometbft)?;
        cometbft.write_all((head + &call).as_bytes())?;
        Ok(io::copy(&mut cometbft, &mut replica).map(drop)?)
    }

    /// A transaction of the same length, if this one holds shares.
    fn invert(&self, transaction: &[u8]) -> Option<Vec<u8>> {
        let (member, sequence, body, _signature): (u8, u64, &[u8], &[u8]) =
            postcard::from_bytes(transaction.strip_prefix(&[STATEMENT])?).ok()?;
        let (mut shares, next): (Vec<SignatureShare>, Vec<SigningCommitments>) =
            postcard::from_bytes(body.strip_prefix(&[SHARES])?).ok()?;
        for share in &mut shares {
            // Every bit that can be inverted and still leave a scalar.
            let mut bytes = Vec::from_iter(share.serialize().iter().map(|byte| !byte));
            bytes[31] &= 0x0f;
            *share = SignatureShare::deserialize(&bytes).ok()?;
        }
        let body = postcard::to_allocvec(&(SHARES, shares, next)).ok()?;
        let covered = postcard::to_allocvec(&(self.chain, member, sequence, &body)).ok()?;
        let signature = self.key.sign(&covered);
        postcard::to_allocvec(&(STATEMENT, member, sequence, body, signature.as_ref())).ok()
    }
}
