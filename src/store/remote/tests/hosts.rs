//! These only compute with URLs. None is requested.

use url::Url;

use crate::store::remote::client::bypasses_proxy;
use crate::store::remote::login::Logins;
use crate::store::remote::s3::bucket_url;

const NETRC: &str = r#"
# machine home.test login commented password out
macdef init
machine home.test login in password macro

machine home.test login ann password "two \"words\""
machine home.test login second password entry
machine login.test
  login bob password #b0b
default login anonymous password guest
"#;

fn login(source: &str, asked: &str) -> Option<String> {
    let logins = Logins::new(&Url::parse(source).unwrap(), NETRC);
    let login = logins.for_url(&Url::parse(asked).unwrap())?;
    Some(format!("{}:{}", login.user, login.password))
}

#[test]
fn a_login_goes_only_to_its_own_server() {
    let home = "https://home.test/";
    for (source, asked, expected) in [
        (home, "https://home.test/a", Some("ann:two \"words\"")),
        (home, "https://login.test/", Some("bob:#b0b")),
        (home, "https://other.test/", None),
        (home, "https://home.test:8443/", None),
        (home, "http://home.test/", None),
        (home, "http://login.test/", None),
        ("http://home.test/", home, Some("ann:two \"words\"")),
        ("https://ann@home.test/", home, Some("ann:two \"words\"")),
        ("https://eve@home.test/", home, Some("eve:")),
        ("https://c%40t:p%3Aw@home.test/", home, Some("c@t:p:w")),
        ("https://cat:pw@home.test/", "https://sub.home.test/", None),
        ("https://other.test/", "https://other.test/", Some("anonymous:guest")),
    ] {
        assert_eq!(login(source, asked).as_deref(), expected, "{source} to {asked}");
    }
}

#[test]
fn no_proxy_lists_domains_and_networks() {
    for (host, list, expected) in [
        ("a.test", "a.test", true),
        ("b.a.test", "x.test, A.test", true),
        ("a.test", ".a.test", true),
        ("ba.test", "a.test", false),
        ("a.test", "*", true),
        ("a.test", "", false),
        ("127.0.0.1", "127.0.0.1", true),
        ("127.0.0.1", "0.0.1", false),
        ("127.0.3.1", "127.0.0.0/22", true),
        ("127.0.4.1", "127.0.0.0/22", false),
        ("[::1]", "::1", true),
    ] {
        assert_eq!(bypasses_proxy(host, list), expected, "{host} in {list}");
    }
}

#[test]
fn a_bucket_is_a_host_name_only_where_a_certificate_can_cover_it() {
    let url = |region, name| bucket_url(region, name, None).map(String::from);
    assert_eq!(url("us-east-1", "a-1").unwrap(), "https://a-1.s3.us-east-1.amazonaws.com/");
    assert_eq!(url("eu-west-2", "a.b").unwrap(), "https://s3.eu-west-2.amazonaws.com/a.b/");
    for (region, name) in [("x.test/", "a"), ("us-east-1", "u:p@x.test"), ("us-east-1", "..")] {
        assert!(url(region, name).is_err());
    }
}
