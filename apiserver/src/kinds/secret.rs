//! Secret: a ConfigMap whose values no message may repeat, and whose type says which keys it must have.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use super::config_map::{MAX_DATA_BYTES, decoded_bytes, frozen, keys};
use super::{Column, Selectable, Strategy};
use crate::cursor::{Cursor, Edit};

pub(super) static STRATEGY: Strategy = Strategy {
    default,
    validate,
    selectable: &[Selectable::string("type", &["type"])],
    columns: &[
        Column::NAME,
        Column::new("Type", |secret, _| secret.at("type").str().into()),
        Column::new("Data", |secret, _| secret.at("data").len().into()),
        Column::AGE,
    ],
    ..Strategy::NONE
};

fn default(mut secret: Edit) {
    secret.default("type", "Opaque");
    // `stringData` is only a way to write `data` without encoding it first.
    let encode = |(key, text): (&str, Cursor)| (key.to_owned(), BASE64_STANDARD.encode(text.str()));
    for (key, encoded) in secret.get("stringData").entries().map(encode).collect::<Vec<_>>() {
        secret.make("data").set(&key, encoded);
    }
    secret.remove("stringData");
}

fn validate(secret: Cursor, old: Option<Cursor>) {
    let data = secret.at("data");
    keys(data);
    if decoded_bytes(data) > MAX_DATA_BYTES {
        data.too_long(MAX_DATA_BYTES);
    }
    let lacks = |key: &&str| !data.at(key).is_set();
    match secret.at("type").str() {
        "kubernetes.io/service-account-token" => {
            secret.at("metadata").at("annotations").at("kubernetes.io/service-account.name").required();
        }
        "kubernetes.io/ssh-auth" => _ = data.at("ssh-privatekey").required(),
        "kubernetes.io/dockercfg" => docker_config(data.at(".dockercfg")),
        "kubernetes.io/dockerconfigjson" => docker_config(data.at(".dockerconfigjson")),
        "kubernetes.io/tls" => {
            ["tls.crt", "tls.key"].into_iter().filter(lacks).for_each(|key| data.at(key).missing(""))
        }
        "kubernetes.io/basic-auth" if ["username", "password"].iter().all(lacks) => {
            data.at("username").missing("give a username, a password or both");
            data.at("password").missing("give a username, a password or both");
        }
        _ => {}
    }
    if let Some(old) = old {
        secret.at("type").immutable(old.at("type"));
    }
    frozen(secret, old, &["immutable", "data"]);
}

fn docker_config(file: Cursor) {
    let is_json = |bytes: Vec<u8>| serde_json::from_slice::<Option<Map<String, Value>>>(&bytes).is_ok();
    if file.present("").is_set() && !BASE64_STANDARD.decode(file.str()).is_ok_and(is_json) {
        file.invalid_part("<secret>", "must be a JSON object");
    }
}
