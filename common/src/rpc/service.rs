//! Ties request structs to the methods of tarpc services.

use epzilla_model::codec;

use super::Answer;
use crate::security::Access;

/// One of the two enums that tarpc makes for a service, in the tagged encoding.
///
/// The methods are not generic, so the code for each message is compiled once, in the crate that declares it.
pub trait Message: Sized + Send + 'static {
    fn encode(&self) -> Vec<u8>;
    fn decode(bytes: &[u8]) -> Result<Self, codec::Error>;
}

/// The enum of a service's requests.
pub trait Service: Message {
    /// Names the service on the wire, as the names of its methods do within it. Neither changes once released.
    const NAME: &'static str;
    const ACCESS: Access;
    type Response: Message;
}

/// The argument of one method.
pub trait Request: Clone + Send + Sync + 'static {
    const NAME: &'static str;
    type Service: Service;
    type Reply: Send + 'static;

    fn into_call(self) -> Self::Service;

    /// `None` for the response of another method.
    fn reply(response: <Self::Service as Service>::Response) -> Option<Answer<Self::Reply>>;
}

/// Gives a tarpc service its name and the right that it needs, and ties each request to its method.
///
/// A method is named as its request, and calls its argument `request`. The tests of this module have an example.
#[macro_export]
macro_rules! service {
    ($name:literal needs $access:ident: $calls:ident => $responses:ident { $($request:ident => $reply:ty),* $(,)? }) => {
        $crate::service!(@message $calls);
        $crate::service!(@message $responses);

        impl $crate::rpc::Service for $calls {
            const NAME: &'static str = $name;
            const ACCESS: $crate::security::Access = $crate::security::Access::$access;
            type Response = $responses;
        }

        $(impl $crate::rpc::Request for $request {
            const NAME: &'static str = stringify!($request);
            type Service = $calls;
            type Reply = $reply;

            fn into_call(self) -> $calls {
                $calls::$request { request: self }
            }

            #[allow(unreachable_patterns, reason = "a service may have one method")]
            fn reply(response: $responses) -> Option<$crate::rpc::Answer<$reply>> {
                match response {
                    $responses::$request(answer) => Some(answer),
                    _ => None,
                }
            }
        })*
    };
    (@message $message:ident) => {
        impl $crate::rpc::Message for $message {
            fn encode(&self) -> Vec<u8> {
                ::epzilla_model::codec::tagged::encode(self)
            }

            fn decode(bytes: &[u8]) -> Result<Self, ::epzilla_model::codec::Error> {
                ::epzilla_model::codec::tagged::decode(bytes)
            }
        }
    };
}
