//! The XML that S3 answers with. Namespaces are ignored, since Google's differs from Amazon's.

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::fault::{AttemptResult, Fault, fault};
use super::reply::HttpReply;

/// Either may come with status 200.
#[derive(Deserialize)]
enum S3Document {
    ListBucketResult(KeyPage),
    Error(S3Error),
}

/// Its message is not read, since that may repeat a credential.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct S3Error {
    code: String,
    pub region: Option<String>,
}

/// One reply to `ListObjectsV2`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct KeyPage {
    contents: Vec<KeyElement>,
    common_prefixes: Vec<KeyElement>,
    encoding_type: String,
    is_truncated: Option<bool>,
    next_continuation_token: String,
    error: Option<S3Error>,
}

#[derive(Deserialize)]
struct KeyElement {
    #[serde(rename = "Key", alias = "Prefix")]
    key: String,
}

impl S3Error {
    pub fn parse(body: &[u8]) -> Option<Self> {
        quick_xml::de::from_reader(body).ok()
    }

    /// The code says more than the status, which is 400 for a time-out or an expired token.
    pub fn fault(&self, reply: &HttpReply) -> Fault {
        let meant = match &*self.code {
            "AccessDenied" | "ExpiredToken" | "InvalidToken" | "TokenRefreshRequired" => 403,
            "NoSuchBucket" => 404,
            "InternalError" | "RequestTimeout" => 500,
            "ServiceUnavailable" | "SlowDown" => 503,
            _ => reply.status().as_u16(),
        };
        reply.fault_as(meant, &self.code)
    }
}

impl KeyPage {
    pub fn read(reply: &mut HttpReply) -> AttemptResult<Self> {
        let body = reply.page()?;
        let text = String::from_utf8_lossy(&body);
        let unsound =
            |cause| fault!(Permanent, "the server sent no sound listing of a bucket: {cause}");
        match quick_xml::de::from_str(&text) {
            Ok(S3Document::Error(error))
            | Ok(S3Document::ListBucketResult(Self { error: Some(error), .. })) => {
                Err(error.fault(reply))
            }
            Ok(S3Document::ListBucketResult(page)) => {
                match (page.is_truncated, page.next_token()) {
                    (Some(true), None) => Err(unsound("it does not say where it goes on".into())),
                    _ => Ok(page),
                }
            }
            Err(_)
                if text.contains("<ListBucketResult") && !text.contains("</ListBucketResult>") =>
            {
                Err(fault!(Transient, "the listing was cut short"))
            }
            Err(cause) => Err(unsound(cause.to_string())),
        }
    }

    /// The objects' keys, and then the prefixes that stand for directories.
    pub fn keys(&self) -> impl Iterator<Item = Vec<u8>> {
        let elements = self.contents.iter().chain(&self.common_prefixes);
        elements.map(|KeyElement { key }| match &*self.encoding_type {
            "url" => percent_decode_str(&key.replace('+', " ")).collect(),
            _ => key.clone().into_bytes(),
        })
    }

    pub fn next_token(&self) -> Option<&str> {
        let is_last = self.is_truncated == Some(false) || self.next_continuation_token.is_empty();
        (!is_last).then_some(&self.next_continuation_token)
    }
}
