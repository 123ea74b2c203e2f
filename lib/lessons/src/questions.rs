//! What a lesson can ask, and how the live cluster and the faulty part are each made to answer it.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use kicksled_apiserver::registry::{Event, Selection, Start, Watch};
use kicksled_explain::http;
use kicksled_model::api::{Endpoints, Pod, Resource, Service};
use kicksled_model::{Object, index};
use kicksled_proxy::{Listener, Protocol};
use kicksled_store::{Key, Prefix, Revision, Snapshot};
use serde_json::Value;
use tokio::net::TcpStream;

use super::stage::Stage;
use super::{Observation, Observed};
use crate::Error;
use crate::faulty::Socket;

pub(super) enum Question {
    /// Who answers on a port of a Service's ClusterIP.
    Port(&'static str, u16),
    /// What the health check on this port of the node counts.
    HealthCheck(u16),
    /// What a Service's Endpoints list.
    Endpoints(&'static str),
    /// Which revision a watcher of Services reads in its last event, which is a delete.
    DeleteEvent,
    /// What that watcher is told if it resumes from its last event.
    Resumed,
}

/// An answer, and what it was read from.
type AnswerAndSource = (String, String);

impl Stage<'_> {
    pub(super) async fn ask(&self, question: &Question, right: &str) -> Result<Observation, Error> {
        let cluster = self.live.api.store.snapshot();
        let (question, [real, faulty]) = match *question {
            Question::Port(service, port) => {
                let address = self.addresses.get(service).ok_or(format!("{service} has no address"))?;
                (format!("What is on port {port}?"), self.what_is_at(&cluster, (*address, port).into()).await?)
            }
            Question::HealthCheck(port) => {
                let address = (self.live.nodes.list.first().ok_or("the cluster has no node")?.address, port).into();
                ("What does the health check say?".to_owned(), self.what_is_at(&cluster, address).await?)
            }
            Question::Endpoints(service) => {
                ("What do the Endpoints list?".to_owned(), [&cluster, &self.shadow.own].map(|it| listed(it, service)))
            }
            Question::DeleteEvent => {
                let (last, told) = self.last_event(&cluster)?;
                let own = revision_of_delete(&cluster, &last);
                let said = |told: Revision| {
                    let whose = if told == own { "the delete's own" } else { "an older one" };
                    (whose.to_owned(), format!("{} at revision {told}", describe(&last)))
                };
                ("Which revision does the delete event carry?".to_owned(), told.map(said))
            }
            Question::Resumed => {
                let [real, faulty] = self.last_event(&cluster)?.1.map(|told| {
                    let again = Vec::from_iter(self.events_after(&cluster, told)?.iter().map(describe));
                    let answer = if again.is_empty() { "nothing".to_owned() } else { again.join(", ") };
                    Ok::<_, Error>((answer, format!("a watch from revision {told}")))
                });
                ("If the watcher resumes from its last event, what is it told?".to_owned(), [real?, faulty?])
            }
        };
        let judge = |(answer, evidence): AnswerAndSource| Observed { is_right: answer == right, answer, evidence };
        Ok(Observation { question, real: judge(real), faulty: judge(faulty) })
    }

    /// The live cluster is sent a real request. The faulty proxy has no sockets, so its table is read.
    async fn what_is_at(&self, cluster: &Snapshot<Object>, address: SocketAddr) -> Result<[AnswerAndSource; 2], Error> {
        let listener = Listener { address, protocol: Protocol::Tcp };
        if let Some(Err(closed)) = self.live.proxy_status.find(&listener) {
            return Err(Error::from(format!("it needs port {}: {}", address.port(), closed.why)));
        }
        let counts = |count: &dyn std::fmt::Display| format!("counts {count} endpoints");
        let leads = |pod: &str| format!("leads to {pod}");

        let real = match get_body(address).await {
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                ("refuses".into(), format!("{address}: {}", error.kind()))
            }
            body => {
                let body = body.map_err(|error| format!("{address}: {error}"))?;
                let answer = match body.parse::<Value>() {
                    Ok(health) => counts(&health["localEndpoints"]),
                    Err(_) => leads(body.split(' ').next().unwrap_or_default()),
                };
                (answer, format!("{address}: {}", body.trim()))
            }
        };
        let faulty = match self.shadow.proxy.sockets().remove(&listener) {
            None => ("refuses".to_owned(), format!("its table has no {address}")),
            Some(Socket::CountsLocalEndpoints(count)) => {
                (counts(&count), format!("its table has a health check at {address}"))
            }
            Some(Socket::Forwards(backends)) => {
                let pods = Prefix::collection(Pod::COLLECTION);
                let pod = backends.iter().find_map(|backend| match backend {
                    SocketAddr::V4(backend) => cluster.with(&pods, &index::at_address(*backend.ip())).next(),
                    SocketAddr::V6(_) => None,
                });
                (leads(pod.map_or("no Pod", |pod| pod.key.name())), format!("its table has {address} → {backends:?}"))
            }
        };
        Ok([real, faulty])
    }

    /// The last event of a watch that began with the lesson, and the revision that each side says it has.
    fn last_event(&self, cluster: &Snapshot<Object>) -> Result<(Event, [Revision; 2]), Error> {
        let last = self.events_after(cluster, self.start)?.pop().ok_or("no Service has changed")?;
        let told = [last.revision(), (self.shadow.components.revision_of)(&last)];
        Ok((last, told))
    }

    /// From the same watch that the API serves.
    fn events_after(&self, cluster: &Snapshot<Object>, revision: Revision) -> Result<Vec<Event>, Error> {
        let kind = self.live.api.catalog().by_collection(Service::COLLECTION).ok_or("Services are not served")?;
        let mut watch = Watch::open(cluster, Selection::new(kind, "default", "", "")?, Start::After(revision))?;
        Ok(std::iter::from_fn(|| watch.next(cluster).transpose()).collect::<Result<_, _>>()?)
    }
}

/// As the log has it, whatever an event says.
fn revision_of_delete(cluster: &Snapshot<Object>, event: &Event) -> Revision {
    let Event::Deleted(gone, _) = event else { return Revision::default() };
    let delete = cluster.history().rev().find(|change| change.key == gone.key && change.after.is_none());
    delete.map(|change| change.revision).unwrap_or_default()
}

fn describe(event: &Event) -> String {
    match event {
        Event::Added(entry) => format!("ADDED {}", entry.key.name()),
        Event::Modified(entry) => format!("MODIFIED {}", entry.key.name()),
        Event::Deleted(entry, _) => format!("DELETED {}", entry.key.name()),
        Event::InitialEventsEnd(_) => "BOOKMARK".to_owned(),
    }
}

fn listed(cluster: &Snapshot<Object>, service: &str) -> AnswerAndSource {
    let Some(entry) = cluster.get(&Key::new(Endpoints::COLLECTION, "default", service)) else {
        return ("nothing".to_owned(), format!("there is no Endpoints {service}"));
    };
    let addresses = Vec::from_iter(Endpoints::read(&entry.value).subsets.into_iter().flat_map(|it| it.addresses));
    let pods = Vec::from_iter(addresses.iter().map(|address| {
        let pod = address.target_ref.as_ref().map_or("", |pod| &pod.name);
        format!("{pod} on {}", address.node_name.as_deref().unwrap_or("no node"))
    }));
    let ips = Vec::from_iter(addresses.iter().map(|address| &*address.ip)).join(", ");
    (if pods.is_empty() { "nothing".to_owned() } else { pods.join(", ") }, format!("Endpoints {service} has [{ips}]"))
}

/// The body of the response to `GET /`.
pub async fn get_body(address: SocketAddr) -> io::Result<String> {
    const TIMEOUT: Duration = Duration::from_secs(10);
    let stream = tokio::time::timeout(TIMEOUT, TcpStream::connect(address)).await??;
    Ok(http::get(stream, &address.to_string(), TIMEOUT).await?.body)
}
