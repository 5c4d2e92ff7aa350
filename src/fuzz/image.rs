//! A pattern judges the image that a container runtime would pull, however either is spelled.
//!
//! The input is a pattern, a space and an image.

use super::is_digits;
use crate::policy::ImagePattern;

/// A reference that a runtime accepts, with its defaults filled in.
struct Pulled<'a> {
    registry: String,
    path: String,
    tag: Option<&'a str>,
    digest: Option<&'a str>,
}

pub fn check(text: &str) {
    let Some((written, image)) = text.split_once(' ') else { return };
    let Ok(pattern) = written.parse::<ImagePattern>() else { return };
    assert_eq!(pattern.to_string(), written);
    let matches = pattern.matches(image);
    let Some(pulled) = pull(image) else { return };

    let mut in_full = format!("{}/{}", pulled.registry, pulled.path);
    in_full.extend(pulled.tag.or(pulled.digest.is_none().then_some("latest")).map(|tag| format!(":{tag}")));
    in_full.extend(pulled.digest.map(|digest| format!("@{digest}")));
    assert_eq!(pattern.matches(&in_full), matches, "{text:?} as {in_full}");
    for own in ["*", &in_full, &format!("{}/*", pulled.registry)] {
        assert_eq!(own.parse::<ImagePattern>().map(|own| own.matches(image)), Ok(true), "{own} for {image}");
    }

    if let Some(exact) = pull(written) {
        let version = match (exact.digest, exact.tag) {
            (Some(_), _) => exact.digest == pulled.digest,
            (None, Some("latest")) if pulled.tag.is_none() => pulled.digest.is_none(),
            (None, tag) => tag.is_none() || tag == pulled.tag,
        };
        assert_eq!(matches, exact.registry == pulled.registry && exact.path == pulled.path && version, "{text:?}");
    } else if let Some((registry, _)) = written.split_once('/').and_then(|(first, rest)| Some((registry(first)?, rest)))
    {
        assert!(!matches || registry == pulled.registry, "{text:?} leaves its registry");
    }
}

fn pull(text: &str) -> Option<Pulled<'_>> {
    let (text, digest) = text.split_once('@').map_or((text, None), |(text, digest)| (text, Some(digest)));
    let named = text.split_once('/').and_then(|(first, rest)| Some((registry(first)?, rest)));
    if named.is_none() && text.split_once('/').is_some_and(|(first, _)| first.contains('.')) {
        return None;
    }
    let (registry, text) = named.unwrap_or(("docker.io".into(), text));
    let (path, tag) = text.split_once(':').map_or((text, None), |(path, tag)| (path, Some(tag)));
    let valid = path.split('/').all(|part| is_word(part, "._-") && part == part.to_lowercase())
        && tag.is_none_or(|tag| is_word(tag, "._-"))
        && digest.is_none_or(|digest| digest.strip_prefix("sha256:").is_some_and(|hex| is_word(hex, "")));
    let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
    valid.then(|| Pulled { path: format!("{library}{path}"), registry, tag, digest })
}

fn registry(part: &str) -> Option<String> {
    let (host, port) = part.split_once(':').map_or((part, None), |(host, port)| (host, Some(port)));
    let valid = host.split('.').all(|label| is_word(label, "-")) && port.is_none_or(is_digits);
    // A lone upper-case word is a registry too, but has no lower-case spelling to compare with.
    let distinct = host.contains('.') || port.is_some() || host == "localhost";
    let part = part.to_lowercase();
    (valid && distinct).then(|| if part == "index.docker.io" { "docker.io".into() } else { part })
}

fn is_word(text: &str, inner: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain) && text.ends_with(plain) && text.chars().all(|c| plain(c) || inner.contains(c))
}
