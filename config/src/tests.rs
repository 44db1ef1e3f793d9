use super::*;

const LEAST: &str = "name = \"shop\"\nfounders = [\"d1\"]\n";

fn parse(text: &str) -> Result<Settings, Error> {
    SettingsFile::parse("x.toml", text)?.complete()
}

#[test]
fn the_sample_for_one_host_shows_every_key_with_its_default() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("one-host.toml");
    assert_eq!(Settings::load(&path).unwrap(), Settings::default());
    let file = SettingsFile::read(&path).unwrap();
    let has_no_default = |key: &keys::Key| key.path == "retain" || key.section() == Some("security");
    assert!(keys::KEYS.iter().all(|key| file.has(key.path) || has_no_default(key)));
}

#[test]
fn the_sample_for_several_hosts_loads_with_and_without_peers() {
    // This host need not be in the sample's subnet.
    let text = include_str!("../several-hosts.toml").replace("10.0.0.0/24", "10.0.0.9");
    assert_eq!(parse(&text).unwrap().founders.len(), 3);
    assert_eq!(parse(&text.replace("# peers", "peers")).unwrap().network.peers.len(), 3);
}

#[test]
fn the_address_decides_the_ttl_and_a_subnet_picks_this_hosts() {
    let network = |address: &str| parse(&format!("{LEAST}network.address = '{address}'")).unwrap().network;
    assert_eq!(network("127.0.0.0/8"), Settings::default().network);
    assert_eq!(network("10.1.2.3").ttl, 1);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (rest, expected) in [
        ("replica = 2", "x.toml:3: unknown key `replica`; did you mean `replicas`?"),
        ("[netwrok]", "x.toml:3: unknown key `netwrok`; did you mean `network`?"),
        ("peers = []", "x.toml:3: unknown key `peers`; did you mean `peers` under `[network]`?"),
        ("[log]\nretain = '1h'", "x.toml:4: unknown key `retain` under `[log]`; did you mean `retain`, above"),
        ("colour = 1", "x.toml:3: unknown key `colour`; the keys here are name, replicas"),
        ("log = 1", "x.toml:3: `log` is a section"),
        ("retain = ", "x.toml:3: "),
        ("replicas = 0", "x.toml:3: `replicas`: expected a whole number from 1"),
        ("retain = 5", "x.toml:3: `retain`: expected text in quotes"),
        ("retain = 'soon'", "x.toml:3: `retain`: 'soon' is not a duration"),
        ("retain = '-1h'", "x.toml:3: `retain`: it must be from 0 seconds"),
        ("retain_size = '10'", "x.toml:3: `retain_size`: '10' is not a size"),
        ("retain_size = '99999999 TiB'", "x.toml:3: `retain_size`: it must be from"),
        ("[network]\nttl = 1", "x.toml:4: `network.ttl`: it must be 0 on loopback"),
        ("[network]\naddress = '127.0.0.0/33'", "x.toml:4: `network.address`: '127.0.0.0/33' is neither"),
        ("[network]\naddress = '240.0.0.0/30'", "x.toml:4: `network.address`: this host has no address in"),
        ("[network]\naddress = '0.0.0.0'", "x.toml:4: `network.address`: multicast needs"),
        ("[network]\nmulticast = '127.0.0.1:7'", "x.toml:4: `network.multicast`: '127.0.0.1:7' is not"),
        ("[network]\npeers = ['db']", "x.toml:4: `network.peers`: 'db' is not a host with a port"),
        ("[network]\npeers = ['10.0.0.1:1']", "x.toml:4: `network.peers`: 10.0.0.1:1 cannot be reached"),
        ("[timing]\nbeacon_every = '1s'", "x.toml: `timing.down_after`: it must be at least three times"),
    ] {
        let message = parse(&format!("{LEAST}{rest}")).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn names_and_founders_are_checked() {
    for (text, expected) in [
        ("name = 'a'", "`founders` is missing"),
        ("name = '../a'", "is not a name"),
        ("founders = [\"\\u001b\"]", "'\\u{1b}' is not a name"),
        ("founders = ['a', 'b']", "list 1, 3 or 5 dispatchers, not 2"),
        ("founders = ['a', 'b', 'a']", "`a` is listed twice"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn what_is_written_reads_back_the_same() {
    let rest = "retain = '90 min'\nretain_size = '1.5 gb'\nlog.segment_size = '4097B'\n\
                network = { address = '10.1.2.3', ttl = 0, peers = ['db-1:7400'] }";
    let settings = parse(&format!("{LEAST}{rest}")).unwrap();
    assert_eq!((settings.retention(Duration::MAX).as_secs(), settings.retain_bytes), (5_400, 1_500_000_000));
    for settings in [settings, Settings::default()] {
        assert_eq!(parse(&settings.to_toml()).unwrap(), settings);
    }
}

#[test]
fn a_rewrite_keeps_comments_and_spellings() {
    let file = SettingsFile::parse("x.toml", "# Mine.\nreplicas = 1 # few\nretain = '48h'\n").unwrap();
    let text = file.rewritten(&Settings { replicas: 2, ..file.settings().clone() });
    assert!(text.starts_with("# Mine.\nreplicas = 2 # few\nretain = '48h'\nname = "), "{text}");
}
