//! Single values, as they would be typed.

use talos_cloud_talos::table::Scalar;

/// What changes its meaning with the type of the field, or needs care when it is written.
#[rustfmt::skip]
pub const AWKWARD: &[&str] = &[
    "", "~", "null", "''", "'null'", "true", "false", "'true'", "True", "yes", "no", "'yes'", "on", "off", "y",
    "0", "1", "-1", "-0", "+7", "007", "0644", "0o644", "0x10", "0b11", "089", "1_000", "'7446'", "70000",
    "4294967296", "9223372036854775808", "18446744073709551616", "1.50", "2.0", "0.0", ".5", "1e3", "1e21", ".inf",
    "12:30", "2026-01-02", "'2026-01-02'", "'<<'", "=", "'a: b'", "'a #b'", "' a'", "'- a'", "'*a'", "'!a'", "'{a}'",
    "it's", "'\"a\"'", "\"a\\nb\"", "\"a\\nb\\n\"", "\"a\\tb\"", "\"a \\nb\"", "\"\\e\"", "grüß", "!!str 5",
    "[]", "{}", "[a]",
];

/// Few, so that two patches often meet on one.
pub const KEYS: &[&str] = &["a", "a", "a", "b", "b", "example.com/a", "cpu", "'1'", "port"];

/// Mostly values that the type takes, and some near misses.
#[rustfmt::skip]
pub fn of(scalar: &Scalar) -> Vec<&str> {
    let spellings: &[_] = match scalar {
        Scalar::Enum(choice) => return choice.words.iter().map(String::as_str).collect(),
        Scalar::Text | Scalar::Manifest | Scalar::Argument => &[
            "eth0", "eth0", "eth0", "eth1", "a", "''", "PodSecurity", "none", "custom", "Node", "NoSchedule", "a:NoExecute",
            "active-backup", "example.com", "example.com:443", "https://example.com/a", "192.0.2.7", "192.0.2.0/24",
            "'!192.0.2.0/24'", "2001:db8::1", "os:reader", "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=",
        ],
        Scalar::Cel => &[
            "system_disk", "'true'", "disk.transport == 'nvme'", "disk.size > 10u * GiB && !disk.rotational", "disk.size > 10",
            "\"'/dev/a' in disk.symlinks\"", "glob('a*', disk.model)", "disk.nothing", "link.driver == 'e1000'",
            "volume.name == 'xfs'", "memory_some_avg10 > 1.0", "double(memory_current.orValue(0u))", "disk.size >",
            "link.permanent_addr == 'a'", "memory_full_avg10 > 12", "disk.model.lowerAscii() == 'a'",
        ],
        Scalar::Bool => &["true", "false"],
        Scalar::Int(_) => &["0", "1", "1", "2", "100", "200", "1500"],
        Scalar::Mode => &["0o644", "0644", "644", "0"],
        Scalar::Duration => &["0s", "5s", "90s", "1.5h", "100ms", "1h30m", "-1s", "1d"],
        Scalar::Size | Scalar::DiskSize => &["1GiB", "2.5 GB", "100gb", "1000000", "0", "-1GB", "1 GBB"],
        Scalar::Share => &["1GiB", "100GB", "50%", "100%", "0%", "101%", "12.5%", "0"],
        Scalar::SizeTest => &["1TB", "'>= 1TB'", "'<2GiB'", "'== 4 GB'", "'!= 1GB'"],
        Scalar::Address => &["192.0.2.1", "0.0.0.0", "2001:DB8:0::1", "fe80::1%eth0", "::ffff:192.0.2.1", "192.0.2.01"],
        Scalar::Prefix => &["192.0.2.0/24", "192.0.2.5/24", "0.0.0.0/0", "2001:DB8::/32", "192.0.2.1", "192.0.2.0/33"],
        Scalar::Socket => &["192.0.2.1:51820", "'[2001:db8::1]:1'", "192.0.2.1:0", "example.com:1"],
        Scalar::Ports => &["80", "443", "8000-8080", "80-80", "90-80", "'80'"],
        Scalar::Mac => &["02:00:5E:10:00:01", "02005e100001", "00:01", "02-00-5e-10-00-01"],
        Scalar::Url => &[
            "https://example.com", "https://example.com:6443/a?b=c", "HTTP://a:b@example.com/a b", "tcp://192.0.2.1:514",
            "udp://example.com", "grpc://[2001:db8::1]:1/", "example.com:443", "192.0.2.1:443", "example.com",
        ],
        Scalar::Base64 => &["YQ==", "YWJj", "YQ"],
    };
    spellings.to_vec()
}
