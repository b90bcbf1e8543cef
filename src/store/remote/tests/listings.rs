use url::Url;

use crate::base::Result;
use crate::store::FileKind;
use crate::store::remote::html::IndexPage;
use crate::store::remote::listing::RemoteListing;

fn listing(html: &[u8]) -> Result<RemoteListing> {
    let page = IndexPage::parse(html, &Url::parse("http://127.0.0.1/pub/a%20b/").unwrap(), "")?;
    page.check_is_index().map(|()| page.listing)
}

fn names(html: &[u8]) -> Vec<String> {
    let names = listing(html).unwrap().names().into_iter().map(|listed| {
        let slash = if listed.kind == Some(FileKind::Directory) { "/" } else { "" };
        format!("{}{slash}", listed.name.as_encoded_bytes().escape_ascii())
    });
    names.collect()
}

#[test]
fn every_spelling_of_a_link_to_a_child_counts() {
    let html =
        b"<A HREF=a.cdf>x</A> <a href='./b:c.cdf'> <a href=\"/pub/a b/d/\"> <a href='a.cdf#top'>
        <a href='http://127.0.0.1/pub/a%20b/e%23%25+.cdf'> <a href='f&amp;g.cdf'> <a href='h/?C=N'>
        <a href='%e9.cdf'> <a href='i\xe9.cdf'> <a href='../a%20b/j.cdf'>";
    let expected =
        ["a.cdf", "b:c.cdf", "d/", "e#%+.cdf", "f&g.cdf", "h/", "i\\xe9.cdf", "j.cdf", "\\xe9.cdf"];
    assert_eq!(names(html), expected);
}

#[test]
fn no_other_link_does() {
    let long = "x".repeat(256);
    let hrefs = [
        "?C=N;O=D",
        "",
        "#top",
        ".",
        "./",
        "..",
        "../",
        "%2e%2e/",
        "/",
        "/pub/",
        "../c/",
        "d/e.cdf",
        "..%2Fa.cdf",
        "a%00.cdf",
        "//127.0.0.2/pub/a%20b/a.cdf",
        "http://127.0.0.1:81/pub/a%20b/a.cdf",
        "mailto:a.cdf",
        "ftp://127.0.0.1/pub/a%20b/a.cdf",
        "..\\a.cdf",
        &long,
    ];
    let links = hrefs.map(|href| format!("<a href='{href}'>a.cdf</a>")).concat();
    let hidden = "<!-- <a href=a.cdf> --><script>'<a href=b.cdf>'</script><link href=c.cdf>";
    assert_eq!(names(format!("<h1>Index of /</h1>{links}{hidden}").as_bytes()), [""; 0]);
}

#[test]
fn a_page_that_is_no_index_is_not_an_empty_directory() {
    for page in [
        "",
        "<h1>Down for maintenance</h1><a href='/'>Home</a> <a href='help.html'>index</a>",
        "<title>Index</title><a href='reset/'>Forgot?</a><input type=PASSWORD>",
    ] {
        assert!(listing(page.as_bytes()).is_err(), "{page}");
    }
    for page in ["<title>Directory listing for /</title>", "<a href='/pub/'> Parent Directory</a>"]
    {
        assert_eq!(names(page.as_bytes()), [""; 0]);
    }
}

#[test]
fn a_listing_survives_the_disk() {
    let listing =
        listing(b"<a href=a.cdf/><a href='a.cdf'><a href=b><a href='b/'><a href=%ff%0a>").unwrap();
    let stored = b"\x03\0\x05a.cdf\x01\0\x01b\0\0\x02\xff\n\x01";
    assert_eq!(postcard::to_stdvec(&listing).unwrap(), stored);
    assert_eq!(postcard::from_bytes(stored), Ok(listing));
}
