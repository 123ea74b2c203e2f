//! Plain HTTP, as the dashboard, the gateway and a ClusterIP speak it.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, ToSocketAddrs};

use crate::machine::with_timeout;

/// Sends a request as it is given, and returns all that comes before the connection closes.
pub(crate) async fn exchange(address: impl ToSocketAddrs, request: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
    stream.write_all(request.as_bytes()).await.unwrap();
    with_timeout(stream.read_to_string(&mut answer)).await.unwrap();
    answer
}

/// The first word of an answer's body, which is the name of the backend that gave it.
pub(crate) fn signature(answer: &str) -> String {
    answer.split_once("\r\n\r\n").unwrap().1.split(' ').next().unwrap().to_owned()
}
