//! From a query's bytes to its reply's, as a function of one snapshot.
//!
//! Resolvers depend on the difference between two negative answers. NXDOMAIN says that nothing is at a name or below
//! it, and sends them on to their next search domain. An empty NOERROR says only that the name lacks this type: they
//! ask for A and AAAA together, and NXDOMAIN for one could cancel the other. Both carry an SOA, which says how long to
//! believe it.

use std::net::Ipv4Addr;

use hickory_proto::ProtoError;
use hickory_proto::op::{Edns, Header, Message, MessageType, Metadata, OpCode, Query, ResponseCode};
use hickory_proto::rr::{DNSClass, RData, Record, RecordType};
use hickory_proto::serialize::binary::{BinDecodable, BinEncodable, BinEncoder};

use super::zone::{self, Found, TTL};
use crate::Snapshot;
use crate::directory::MAX_ALIASES;

/// A reply of this size crosses any network unfragmented, so it is the limit even if a client accepts more.
const MAX_DATAGRAM_BYTES: u16 = 1232;

#[derive(Clone, Copy)]
pub(super) enum Transport {
    Udp,
    Tcp,
}

/// A reply that has all that the cluster knows.
pub(super) struct Reply {
    message: Message,
    /// How long it may be.
    room: u16,
    /// What another server must be asked, before the reply is complete.
    pub outside: Option<Message>,
}

impl Reply {
    /// Adds what the other server has said, if it has answered.
    pub(super) fn complete(&mut self, outside: Option<Message>) {
        let Some(outside) = outside else {
            self.message.answers.clear();
            self.message.metadata.response_code = ResponseCode::ServFail;
            return;
        };
        self.message.metadata.response_code = outside.metadata.response_code;
        self.message.add_answers(outside.answers).add_authorities(outside.authorities);
        self.message.add_additionals(outside.additionals);
    }

    pub(super) fn encode(self) -> Option<Vec<u8>> {
        encode(self.message, self.room)
    }
}

/// Returns `None` if the message is not a query. Answering a reply could keep two servers talking for ever.
/// `hub` is the server's address, if it is the one that containers ask.
pub(super) fn reply(snapshot: &Snapshot, query: &[u8], transport: Transport, hub: Option<Ipv4Addr>) -> Option<Reply> {
    let asked = Header::from_bytes(query).ok().filter(|header| header.metadata.message_type == MessageType::Query)?;
    let mut reply = Message::response(asked.metadata.id, asked.metadata.op_code);
    reply.metadata = Metadata::response_from_request(&asked.metadata);
    reply.metadata.recursion_available = hub.is_some();
    let Ok(query) = Message::from_vec(query) else {
        reply.metadata.response_code = ResponseCode::FormErr;
        return Some(Reply { message: reply, room: MAX_DATAGRAM_BYTES, outside: None });
    };
    if let Some(asked) = &query.edns {
        reply.edns.insert(Edns::new()).set_max_payload(MAX_DATAGRAM_BYTES).set_dnssec_ok(asked.flags().dnssec_ok);
    }
    if let [question] = &query.queries[..] {
        reply.add_query(question.clone());
    }
    let mut outside = None;
    reply.metadata.response_code = match &query.queries[..] {
        _ if query.metadata.op_code != OpCode::Query => ResponseCode::NotImp,
        _ if query.version() > 0 => ResponseCode::BADVERS,
        [question] => answer(snapshot, question, hub, &mut reply, &mut outside).unwrap_or_else(|error| {
            tracing::debug!("DNS has no answer to {question}: {error}");
            reply.answers.clear();
            ResponseCode::ServFail
        }),
        _ => ResponseCode::FormErr,
    };
    let room = match transport {
        Transport::Udp => query.max_payload().min(MAX_DATAGRAM_BYTES),
        Transport::Tcp => u16::MAX,
    };
    let outside = outside.filter(|_| hub.is_some()).map(|question| {
        let mut onward = Message::new(query.metadata.id, MessageType::Query, OpCode::Query);
        onward.metadata.recursion_desired = true;
        onward.add_query(question).edns.insert(Edns::new()).set_max_payload(MAX_DATAGRAM_BYTES);
        onward
    });
    Some(Reply { message: reply, room, outside })
}

/// Fills in the reply's records. If the name or an alias leads out of the cluster, `outside` is the question that is left.
fn answer(
    snapshot: &Snapshot,
    question: &Query,
    hub: Option<Ipv4Addr>,
    reply: &mut Message,
    outside: &mut Option<Query>,
) -> Result<ResponseCode, ProtoError> {
    let wanted = question.query_type;
    if question.query_class != DNSClass::IN || matches!(wanted, RecordType::AXFR | RecordType::IXFR) {
        return Ok(ResponseCode::Refused);
    }
    let is_wanted = |data: &RData| wanted == RecordType::ANY || data.record_type() == wanted;
    let mut name = question.name.clone();
    for _ in 0..=MAX_ALIASES {
        let Some(Found { soa, records, glue }) = zone::find(snapshot, &name, wanted, hub)? else {
            // Unless that is asked for it, the client must look elsewhere.
            outside.insert(question.clone()).name = name;
            return Ok(if reply.answers.is_empty() { ResponseCode::Refused } else { ResponseCode::NoError });
        };
        reply.metadata.authoritative = true;
        let Some(mut records) = records else {
            reply.add_authority(soa);
            return Ok(ResponseCode::NXDomain);
        };
        if let [alias @ RData::CNAME(target)] = &records[..]
            && !is_wanted(alias)
        {
            reply.add_answer(Record::from_rdata(name, TTL, alias.clone()));
            name = target.0.clone();
            continue;
        }
        records.retain(is_wanted);
        if records.is_empty() {
            reply.add_authority(soa);
        }
        reply.add_additionals(glue);
        reply.add_answers(records.into_iter().map(|data| Record::from_rdata(name.clone(), TTL, data)));
        return Ok(ResponseCode::NoError);
    }
    Err("its ExternalNames go round in a circle".into())
}

/// Additional records only save the client a question, so they are dropped first, without the truncation flag. A reply
/// that has lost answers says so, and the client asks again over TCP.
fn encode(mut reply: Message, room: u16) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = BinEncoder::new(&mut bytes);
    encoder.set_max_size(room);
    reply.emit(&mut encoder).inspect_err(|error| tracing::debug!("a DNS reply cannot be encoded: {error}")).ok()?;
    if Header::from_bytes(&bytes).ok()?.metadata.truncation && !reply.additionals.is_empty() {
        reply.additionals.clear();
        return encode(reply, room);
    }
    Some(bytes)
}
