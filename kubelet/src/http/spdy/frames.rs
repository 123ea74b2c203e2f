//! Frames to and from bytes, with no I/O. A frame is eight bytes and a payload:
//!
//! ```text
//! control   0x80 0x03 | type: 2 | flags: 1 | length: 3
//! data      stream: 4           | flags: 1 | length: 3
//! ```

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};

use super::dictionary::dictionary;

const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const RESET: u32 = CONTROL | 3;
const PING: u32 = CONTROL | 6;
const GO_AWAY: u32 = CONTROL | 7;
const HEADERS: u32 = CONTROL | 8;
const FIN: u8 = 1;

/// The status in a reset of a stream that is no longer wanted.
const CANCEL: u32 = 5;

const HEAD_BYTES: usize = 8;
const MAX_HEADER_BYTES: usize = 16 << 10;

/// Names are in lower case.
pub(super) type Headers = BTreeMap<String, String>;

/// What a client's frame asks for.
#[derive(Debug, PartialEq)]
pub(super) enum Frame {
    Open {
        stream: u32,
        headers: Headers,
        is_last: bool,
    },
    Data {
        stream: u32,
        bytes: Bytes,
        is_last: bool,
    },
    Reset(u32),
    SendBack(Bytes),
    Nothing,
    /// The client is leaving, or has sent a malformed frame.
    End,
}

/// All the headers of one direction are one zlib stream, so each connection has a codec of its own.
pub(super) struct Codec {
    buffer: BytesMut,
    inflate: Decompress,
    deflate: Compress,
}

impl Codec {
    pub(super) fn new() -> Option<Self> {
        let mut deflate = Compress::new(Compression::fast(), true);
        deflate.set_dictionary(&dictionary()).ok()?;
        Some(Self { buffer: BytesMut::new(), inflate: Decompress::new(true), deflate })
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) {
        self.buffer.put(bytes);
    }

    /// `None` until a whole frame has been fed.
    pub(super) fn next_frame(&mut self) -> Option<Frame> {
        let mut head = self.buffer.get(..HEAD_BYTES)?;
        let (head, flags, length) = (head.get_u32(), head.get_u8(), HEAD_BYTES + head.get_uint(3) as usize);
        let frame = (self.buffer.len() >= length).then(|| self.buffer.split_to(length).freeze())?;
        Some(self.read(head, flags & FIN != 0, frame.slice(HEAD_BYTES..)).unwrap_or(Frame::End))
    }

    /// The frame that accepts a stream.
    pub(super) fn reply(&mut self, stream: u32) -> Option<Bytes> {
        let mut reply = Vec::with_capacity(64);
        reply.put_u32(stream);
        // A count of no headers.
        self.deflate.compress_vec(&[0; 4], &mut reply, FlushCompress::Sync).ok()?;
        Some(frame(SYN_REPLY, 0, &reply))
    }

    fn read(&mut self, head: u32, is_last: bool, mut payload: Bytes) -> Option<Frame> {
        Some(match head {
            SYN_STREAM => {
                let stream = payload.try_get_u32().ok()?;
                Frame::Open { stream, headers: self.read_headers(payload.get(6..)?)?, is_last }
            }
            HEADERS => {
                let stream = payload.try_get_u32().ok()?;
                self.read_headers(&payload)?;
                Frame::Data { stream, bytes: Bytes::new(), is_last }
            }
            RESET => Frame::Reset(payload.try_get_u32().ok()?),
            // A client's own have odd numbers, and the others are its answers.
            PING if payload.last().is_some_and(|number| number % 2 == 1) => Frame::SendBack(frame(PING, 0, &payload)),
            GO_AWAY => Frame::End,
            CONTROL.. => Frame::Nothing,
            stream => Frame::Data { stream, bytes: payload, is_last },
        })
    }

    fn read_headers(&mut self, compressed: &[u8]) -> Option<Headers> {
        let (mut block, before) = (Vec::with_capacity(MAX_HEADER_BYTES), self.inflate.total_in());
        if let Err(error) = self.inflate.decompress_vec(compressed, &mut block, FlushDecompress::Sync) {
            error.needs_dictionary()?;
            self.inflate.set_dictionary(&dictionary()).ok()?;
            let rest = compressed.get((self.inflate.total_in() - before) as usize..)?;
            self.inflate.decompress_vec(rest, &mut block, FlushDecompress::Sync).ok()?;
        }
        let mut block = &block[..];
        let count = block.try_get_u32().ok()?;
        let mut text = || {
            let length = block.try_get_u32().ok()?;
            block.split_off(..length as usize).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        };
        (0..count).map(|_| Some((text()?.to_ascii_lowercase(), text()?))).collect()
    }
}

pub(crate) fn data(stream: u32, bytes: &[u8], is_last: bool) -> Bytes {
    frame(stream, if is_last { FIN } else { 0 }, bytes)
}

pub(super) fn reset(stream: u32) -> Bytes {
    frame(RESET, 0, [stream, CANCEL].map(u32::to_be_bytes).as_flattened())
}

pub(crate) fn ping() -> Bytes {
    frame(PING, 0, &2_u32.to_be_bytes())
}

fn frame(head: u32, flags: u8, payload: &[u8]) -> Bytes {
    let mut frame = BytesMut::with_capacity(HEAD_BYTES + payload.len());
    frame.put_u32(head);
    frame.put_u8(flags);
    frame.put_uint(payload.len() as u64, 3);
    frame.put_slice(payload);
    frame.freeze()
}
