//! How a command is told which namespace and which Service. All take them as kubectl does.

use clap::error::ErrorKind;
use clap::{Args, CommandFactory};

use super::Cli;
use super::client::{Client, ClientFlags};
use crate::Error;
use crate::cluster::namespace_name;

#[derive(Args)]
pub(super) struct NamespaceFlag {
    /// The namespace [default: the context's, or `default`]
    #[arg(short, long, value_name = "NAME", value_parser = namespace_name)]
    namespace: Option<String>,
}

impl NamespaceFlag {
    pub(super) fn or_that_of(self, client: &Client) -> String {
        self.namespace.unwrap_or_else(|| client.namespace.clone())
    }
}

#[derive(Args)]
pub(super) struct ServiceFlags {
    #[command(flatten)]
    client: ClientFlags,
    /// One Service, as in `svc/web`, `service web` or `web`
    #[arg(value_name = "svc/NAME", required = true, num_args = 1..=2)]
    service: Vec<String>,
    #[command(flatten)]
    namespace: NamespaceFlag,
}

impl ServiceFlags {
    /// Also returns the Service's namespace and name. Words that name no Service end the program, as a bad flag does.
    pub(super) fn connect(self) -> Result<(Client, String, String), Error> {
        let name = service_name(&self.service.join("/")).unwrap_or_else(|why| {
            Cli::command().error(ErrorKind::InvalidValue, format!("{:?}: {why}", self.service.join(" "))).exit()
        });
        let client = self.client.connect()?;
        let namespace = self.namespace.or_that_of(&client);
        Ok((client, namespace, name))
    }
}

fn service_name(text: &str) -> Result<String, &'static str> {
    match Vec::from_iter(text.split('/'))[..] {
        [name] => namespace_name(name),
        [kind, name] if ["svc", "service", "services"].contains(&&*kind.to_lowercase()) => namespace_name(name),
        _ => Err("give one Service, as in svc/web"),
    }
}
