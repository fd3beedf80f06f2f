//! Declaring parameters once, as a struct: validation, defaults, help and columns all derive from it.

use std::sync::Arc;

use crate::Value;

/// A field of a [`parameters!`](crate::parameters) struct. `None` means that the value has another type.
pub trait FromValue: Sized {
    fn from_value(value: &Value) -> Option<Self>;
}

impl FromValue for bool {
    fn from_value(value: &Value) -> Option<Self> {
        value.as_bool()
    }
}

impl FromValue for usize {
    fn from_value(value: &Value) -> Option<Self> {
        value.as_integer()?.try_into().ok()
    }
}

impl FromValue for f64 {
    fn from_value(value: &Value) -> Option<Self> {
        value.as_float()
    }
}

impl FromValue for f32 {
    fn from_value(value: &Value) -> Option<Self> {
        value.as_float().map(|float| float as f32)
    }
}

impl FromValue for Arc<str> {
    fn from_value(value: &Value) -> Option<Self> {
        if let Value::Text(text) = value { Some(text.clone()) } else { None }
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Option<Self> {
        if *value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}

/// Declares a struct of parameters. A field's doc comment is its meaning in `syrinx experiments`.
///
/// ```
/// use syrinx_sweep::{Parameter, Value, parameters};
/// parameters! {
///     pub struct Song {
///         /// Notes in a song.
///         notes: usize = Parameter::integer("T", 8, 1..=4096),
///     }
/// }
/// assert_eq!(Song::parameters()[0].meaning, "Notes in a song.");
/// assert_eq!(Song::from_values(&[Value::Integer(4)]).notes, 4);
/// ```
#[macro_export]
macro_rules! parameters {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident {
        $($(#[doc = $meaning:literal])+ $field:ident: $type:ty = $parameter:expr,)+
    }) => {
        $(#[$attribute])*
        #[derive(Clone, Debug)]
        $visibility struct $name {
            $($(#[doc = $meaning])+ pub $field: $type,)+
        }

        impl $name {
            pub fn parameters() -> Vec<$crate::Parameter> {
                vec![$($parameter.meaning(concat!($($meaning),+)),)+]
            }

            /// `values` are accepted ones, in the order of [`Self::parameters`].
            pub fn from_values(values: &[$crate::Value]) -> Self {
                let mut values = values.iter();
                Self {
                    $($field: values.next().and_then($crate::FromValue::from_value).expect(concat!(
                        "the type of `", stringify!($field), "` matches its declaration"
                    )),)+
                }
            }
        }
    };
}

/// Declares an enum that a [`parameters!`](crate::parameters) field can have, with `NAMES` for `Parameter::choice`.
#[macro_export]
macro_rules! choices {
    ($(#[$attribute:meta])* $visibility:vis enum $name:ident {
        $($(#[$note:meta])* $variant:ident = $text:literal),+ $(,)?
    }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name {
            $($(#[$note])* $variant,)+
        }

        impl $name {
            pub const NAMES: &[&str] = &[$($text),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl $crate::FromValue for $name {
            fn from_value(value: &$crate::Value) -> Option<Self> {
                match value.as_text()? {
                    $($text => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}
