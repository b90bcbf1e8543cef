//! The keys that S3 requests are signed with, found where Amazon's own tools look and in their
//! order. The two metadata services are left out: outside Amazon's network, their addresses can be
//! anybody's.
//!
//! `reqsign` is asynchronous, but leaves all I/O to its user. Ours blocks, so no runtime is needed.
//! The lock is held while keys are loaded, so that requests share one load.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_executor::block_on;
use parking_lot::Mutex;
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    EnvCredentialProvider, ProcessCredentialProvider, Profile, RequestSigner, SharedConfig,
};
use reqsign_core::{
    CommandExecute, CommandOutput, Context, FileRead, HttpSend, ProvideCredentialDyn, SignRequest,
    SigningCredential, StaticEnv,
};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use ureq::http::{self, HeaderMap};
use url::Url;

use super::client::{Client, HttpRequest};
use super::limits;
use super::settings::variable;
use crate::base::{Error, Result, error};

/// Between attempts to renew keys that are about to expire.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
/// What a service or a program may answer with.
const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// Keys, or why there are none.
pub type AwsKeys = Arc<Result<Credential>>;

pub struct Credentials {
    context: Context,
    /// With the time of the last load.
    loaded: Mutex<Option<(AwsKeys, Instant)>>,
}

impl Credentials {
    pub fn from_environment() -> Self {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let envs = names.filter_map(|name| variable(&name).map(|value| (name, value))).collect();
        let context = Context::new()
            .with_env(StaticEnv { home_dir: std::env::home_dir(), envs })
            .with_crypto(RustCryptoProvider::new())
            .with_file_read(BlockingIo)
            .with_command_execute(BlockingIo);
        Self { context, loaded: Mutex::default() }
    }

    /// `None` if its files cannot be parsed.
    pub fn profile(&self) -> Option<Profile> {
        block_on(SharedConfig::new().load(&self.context)).ok()
    }

    /// Whether a source of keys is named. Nobody is asked.
    pub fn are_configured(&self) -> bool {
        let variables = ["AWS_ACCESS_KEY_ID", "AWS_ROLE_ARN"];
        let settings = ["aws_access_key_id", "role_arn", "sso_role_name", "credential_process"];
        let has_setting = |profile: Profile| settings.iter().any(|it| profile.get(it).is_some());
        variables.into_iter().any(|name| variable(name).is_some())
            || self.profile().is_some_and(has_setting)
    }

    /// Renews keys in their last two minutes. If that fails, they serve until they are refused.
    pub fn current(&self, client: &Client) -> AwsKeys {
        let mut loaded = self.loaded.lock();
        let (keys, loaded_at) = loaded.get_or_insert_with(|| (self.load(client), Instant::now()));
        let expire_soon = matches!(&**keys, Ok(keys) if !keys.is_valid());
        if expire_soon && loaded_at.elapsed() >= MIN_RENEWAL_INTERVAL {
            let renewed = self.load(client);
            *loaded_at = Instant::now();
            if renewed.is_ok() {
                *keys = renewed;
            }
        }
        keys.clone()
    }

    /// Loads the keys again, unless another request has done so since it got `refused`.
    pub fn replace(&self, client: &Client, refused: &AwsKeys) -> AwsKeys {
        let mut loaded = self.loaded.lock();
        loaded.take_if(|(keys, _)| Arc::ptr_eq(keys, refused));
        loaded.get_or_insert_with(|| (self.load(client), Instant::now())).0.clone()
    }

    /// Makes requests anonymous, until one is refused.
    pub fn set_aside(&self) {
        let none = Arc::new(Err(error!(Io, "the AWS keys were refused")));
        *self.loaded.lock() = Some((none, Instant::now()));
    }

    /// The crate's own chain would hide why a source of keys failed.
    fn load(&self, client: &Client) -> AwsKeys {
        let context = self.context.clone().with_http_send(client.clone());
        let in_profile = DefaultCredentialProvider::builder().no_imds().no_ecs();
        let providers: [&dyn ProvideCredentialDyn<Credential = Credential>; 4] = [
            &EnvCredentialProvider::new(),
            &self.web_identity(),
            &in_profile.no_env().no_web_identity().no_process().build(),
            &ProcessCredentialProvider::new(),
        ];
        let found = providers
            .iter()
            .find_map(|provider| block_on(provider.provide_credential_dyn(&context)).transpose());
        Arc::new(match found {
            Some(outcome) => outcome.map_err(|cause| summary(&cause).about("cannot get AWS keys")),
            None => Err(error!(Io, "no AWS keys were found")),
        })
    }

    /// By itself, the crate looks for the role and its token only in the environment.
    fn web_identity(&self) -> AssumeRoleWithWebIdentityCredentialProvider {
        let provider = AssumeRoleWithWebIdentityCredentialProvider::new();
        if let Some(profile) = self.profile()
            && let Some(role) = profile.get("role_arn")
            && let Some(token_file) = profile.get("web_identity_token_file")
        {
            return provider.with_role_arn(role).with_web_identity_token_file(token_file);
        }
        provider
    }

    /// Returns `headers` with a signature that covers them.
    pub fn sign(
        &self,
        keys: &Credential,
        region: &str,
        request: &HttpRequest,
        url: &Url,
        headers: HeaderMap,
    ) -> Result<HeaderMap> {
        let (mut parts, ()) = http::Request::new(()).into_parts();
        parts.method = request.method();
        parts.uri = url.as_str().parse().map_err(|_| error!(Io, "the URL cannot be requested"))?;
        parts.headers = headers;
        // The server's clock decides whether they have expired.
        let keys = Credential { expires_in: None, ..keys.clone() };
        let signer = RequestSigner::new("s3", region);
        block_on(signer.sign_request(&self.context, &mut parts, Some(&keys), None))
            .map_err(|cause| summary(&cause).about("cannot sign the request"))?;
        Ok(parts.headers)
    }
}

/// What follows a colon is quoted from a server or a program, and may hold a credential.
fn summary(cause: &reqsign_core::Error) -> Error {
    error!(Io, "{}", cause.to_string().split(':').next().unwrap_or_default())
}

#[derive(Debug)]
struct BlockingIo;

impl FileRead for BlockingIo {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        Ok(std::fs::read(path)?)
    }
}

impl CommandExecute for BlockingIo {
    async fn command_execute(
        &self,
        program: &str,
        arguments: &[&str],
    ) -> reqsign_core::Result<CommandOutput> {
        // Unlike a pipe, a socket can time out.
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(limits::READ_TIMEOUT))?;
        let mut child = Command::new(program)
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            .spawn()
            .map_err(|_| reqsign_core::Error::unexpected(format!("{program} cannot be run")))?;
        let mut stdout = Vec::new();
        let read = (&ours).take(MAX_ANSWER_BYTES).read_to_end(&mut stdout);
        child.kill()?;
        let status = child.wait()?.code().unwrap_or_default();
        if !read.is_ok_and(|count| (count as u64) < MAX_ANSWER_BYTES) {
            let cause = format!("{program} is over the limit of its time or its output");
            return Err(reqsign_core::Error::unexpected(cause));
        }
        Ok(CommandOutput { status, stdout, stderr: Vec::new() })
    }
}

impl HttpSend for Client {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        let (agent, request) = (self.agent_for(request.uri()), request.map(Vec::from));
        let request = agent.configure_request(request).timeout_global(Some(limits::READ_TIMEOUT));
        let exchange = || -> Result<_, ureq::Error> {
            let (parts, mut body) = agent.run(request.build())?.into_parts();
            let bytes = body.with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?;
            Ok(http::Response::from_parts(parts, bytes.into()))
        };
        exchange().map_err(|_| reqsign_core::Error::unexpected("no sound reply came"))
    }
}
