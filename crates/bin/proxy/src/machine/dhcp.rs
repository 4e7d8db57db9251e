//! The programs that write the network's resolver into `resolv.conf` at each lease.

use pdns_daemon::os::Access;
use std::path::Path;

use super::plan::Step;
use super::resolv_conf;

const COMMENT: &str = "# PDNS is this machine's resolver, until `pdns-proxy setup --undo`.";

/// Files of which any shows that the program is there, the shell file that it reads, and the line
/// that makes it leave `resolv.conf` alone. Hooks are taken where there are any, since a package's
/// upgrade may replace its configuration.
const WRITERS: [(&[&str], &str, &str); 3] = [
    (
        &[
            "/sbin/dhclient-script",
            "/usr/sbin/dhclient-script",
            "/etc/dhcp/dhclient-enter-hooks.d",
        ],
        "/etc/dhcp/dhclient-enter-hooks.d/zz-pdns",
        "make_resolv_conf() { :; }",
    ),
    (
        &["/sbin/dhcpcd", "/usr/sbin/dhcpcd", "/etc/dhcpcd.conf"],
        "/etc/dhcpcd.enter-hook",
        r#"skip_hooks="$skip_hooks resolv.conf""#,
    ),
    (&["/etc/resolvconf.conf"], "/etc/resolvconf.conf", "libc=NO"),
];

/// The steps that silence those that this machine has.
pub(super) fn silencing() -> Vec<Step> {
    let exists = |sign: &&str| Path::new(sign).exists();
    let present = WRITERS.iter().filter(|it| it.0.iter().any(exists));
    let step = |&(_, path, line): &(_, &str, _)| {
        // Some run only a hook that is executable.
        let access = match path.contains("hook") {
            true => Access::Program,
            false => Access::Public,
        };
        let text = ending_in(&resolv_conf::read(path), line);
        Step::Write(path.into(), text, access)
    };
    present.map(step).collect()
}

fn ending_in(file: &str, line: &str) -> String {
    let kept = file.lines().filter(|it| ![COMMENT, line].contains(it));
    String::from_iter(kept.chain([COMMENT, line]).flat_map(|it| [it, "\n"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_comes_last_and_once_and_the_users_own_lines_stay() {
        let once = ending_in("libc=YES", "libc=NO");
        assert_eq!(once, format!("libc=YES\n{COMMENT}\nlibc=NO\n"));
        assert_eq!(ending_in(&once, "libc=NO"), once);
    }
}
