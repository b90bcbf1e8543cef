//! A web server's index page as a listing. Only a link's `href` is trusted, never its text.
//!
//! Servers cut long names short in the text, and round the sizes and dates beside them.

use html5gum::{DefaultEmitter, Token, Tokenizer};
use percent_encoding::{CONTROLS, percent_decode_str, percent_encode};
use url::Url;

use super::listing::RemoteListing;
use super::login::is_same_server;
use crate::base::{Result, ensure};
use crate::store::stat::FileKind;

pub const NO_INDEX: &str = "the server sent a page that is no directory index";

/// How the titles of indexes begin. "Directory listing denied" is none.
const TITLES: [&str; 4] =
    ["index of", "directory listing for", "directory listing of", "directory:"];

/// In a heading, these give away a page that stands in for the one that was asked for.
const ERROR_WORDS: [&str; 12] = [
    "error",
    "maintenance",
    "unavailable",
    "offline",
    "sorry",
    "back soon",
    "not found",
    "denied",
    "forbidden",
    "login",
    "log in",
    "sign in",
];

#[derive(Default)]
pub struct IndexPage {
    pub listing: RemoteListing,
    /// Whether it opens a `body` or `html` element.
    pub has_start: bool,
    /// Whether it closes one after its last link. An included header may do so before.
    pub has_end: bool,
    /// Whether it says that it is an index, which is all that an empty one has to show.
    has_index_title: bool,
    asks_for_password: bool,
    has_error_heading: bool,
}

impl IndexPage {
    /// `url` is where the page came from, and `address` its name in messages.
    pub fn parse(text: &[u8], url: &Url, address: &str) -> Result<Self> {
        let mut page = Self::default();
        let mut is_in_heading = false;
        let mut emitter = DefaultEmitter::default();
        // A link within a script is no link.
        emitter.naively_switch_states(true);
        for Ok(token) in Tokenizer::new_with_emitter(text, emitter) {
            match token {
                Token::StartTag(tag) => {
                    let attribute = |name: &str| tag.attributes.get(name.as_bytes());
                    is_in_heading |= is_heading(&tag.name);
                    if let (b"a", Some(href)) = (&tag.name[..], attribute("href"))
                        && let Some((name, kind)) = child(url, href)
                    {
                        page.listing.add(address, &name, kind)?;
                        page.has_end = false;
                    }
                    page.has_start |= matches!(&tag.name[..], b"body" | b"html");
                    page.asks_for_password |= &tag.name[..] == b"input"
                        && attribute("type").is_some_and(|it| it.eq_ignore_ascii_case(b"password"));
                }
                Token::EndTag(tag) => {
                    is_in_heading &= !is_heading(&tag.name);
                    page.has_end |= matches!(&tag.name[..], b"body" | b"html");
                }
                Token::String(words) if !page.has_index_title => {
                    let words = words.trim_ascii().to_ascii_lowercase();
                    let is_title = words == b"index"
                        || TITLES.iter().any(|title| words.starts_with(title.as_bytes()));
                    let text = String::from_utf8_lossy(&words);
                    page.has_error_heading |=
                        is_in_heading && ERROR_WORDS.iter().any(|word| text.contains(word));
                    page.has_index_title =
                        is_in_heading && is_title || words == b"parent directory";
                }
                _ => {}
            }
        }
        Ok(page)
    }

    fn is_index(&self) -> bool {
        self.has_index_title || self.listing.has_cdf_or_directory()
    }

    /// Whether it is a whole page that is no index, and shows no sign of a login or a failure.
    pub fn may_be_document(&self) -> bool {
        self.has_end && !self.is_index() && !self.asks_for_password && !self.has_error_heading
    }

    /// Fails for a page that only came with status 200, as a login's or an outage's may.
    pub fn check_is_index(&self) -> Result<()> {
        ensure!(!self.asks_for_password, Io, "the server sent a login page, not a directory index");
        ensure!(self.is_index(), Io, "{NO_INDEX}");
        Ok(())
    }
}

fn is_heading(tag: &[u8]) -> bool {
    matches!(tag, b"title" | b"h1" | b"h2")
}

/// The name that a link leads to, if that lies directly in the directory.
fn child(directory: &Url, href: &[u8]) -> Option<(Vec<u8>, FileKind)> {
    let target = directory.join(&percent_encode(href.trim_ascii(), CONTROLS).to_string()).ok()?;
    if !is_same_server(directory, &target) || !matches!(target.scheme(), "http" | "https") {
        return None;
    }
    let (above, mut names) = (segments(directory)?, segments(&target)?);
    let name = names.pop()?;
    let kind = if target.path().ends_with('/') { FileKind::Directory } else { FileKind::File };
    (names == above).then_some((name, kind))
}

/// The decoded names of a URL's path.
pub fn segments(url: &Url) -> Option<Vec<Vec<u8>>> {
    let names = url.path_segments()?.filter(|segment| !segment.is_empty());
    Some(names.map(|segment| percent_decode_str(segment).collect()).collect())
}
