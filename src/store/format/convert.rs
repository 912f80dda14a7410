//! Declares stored types, each with its conversions.
//!
//! A conversion names every field and variant on both sides, so a change in memory does not compile until the format
//! says what becomes of it. After renaming a field, keep its stored name with `#[serde(rename)]`.

use std::{collections::BTreeMap, fmt::Display, path::PathBuf, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

pub trait Load {
    type InMemory;
    fn load(self) -> Self::InMemory;
}

pub trait Store: Load {
    fn store(value: Self::InMemory) -> Self;
}

/// A structure that is only read. After `lacking` come the fields in memory that it does not have.
macro_rules! read_struct {
    ($(#[$meta:meta])* $name:ident for $memory:path { $($(#[$attribute:meta])* $field:ident: $type:ty,)* }
     $(lacking { $($lacking:ident: $value:expr,)* })?) => {
        #[derive(serde::Deserialize)]
        $(#[$meta])*
        pub struct $name {
            $($(#[$attribute])* $field: $type,)*
        }

        impl Load for $name {
            type InMemory = $memory;

            fn load(self) -> $memory {
                let Self { $($field,)* } = self;
                $memory { $($field: $field.load(),)* $($($lacking: $value,)*)? }
            }
        }
    };
}

/// The same for one that is written too.
macro_rules! stored_struct {
    ($(#[$meta:meta])* $name:ident for $memory:path { $($(#[$attribute:meta])* $field:ident: $type:ty,)* }
     $(lacking { $($lacking:ident: $value:expr,)* })?) => {
        super::convert::read_struct! {
            #[derive(serde::Serialize)]
            $(#[$meta])*
            $name for $memory { $($(#[$attribute])* $field: $type,)* } $(lacking { $($lacking: $value,)* })?
        }

        impl Store for $name {
            fn store(value: $memory) -> Self {
                let $memory { $($field,)* $($($lacking: _,)*)? } = value;
                Self { $($field: Store::store($field),)* }
            }
        }
    };
}

macro_rules! stored_enum {
    ($name:ident for $memory:path { $($variant:ident $(($($item:ident: $type:ty),*))? = $text:literal,)* }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $(#[serde(rename = $text)] $variant $(($($type),*))?,)*
        }

        impl Load for $name {
            type InMemory = $memory;

            fn load(self) -> $memory {
                type InMemory = $memory;
                match self {
                    $(Self::$variant $(($($item),*))? => InMemory::$variant $(($($item),*))?,)*
                }
            }
        }

        impl Store for $name {
            fn store(value: $memory) -> Self {
                type InMemory = $memory;
                match value {
                    $(InMemory::$variant $(($($item),*))? => Self::$variant $(($($item),*))?,)*
                }
            }
        }
    };
}

pub(super) use {read_struct, stored_enum, stored_struct};

macro_rules! stored_as_is {
    ($($type:ty),*) => {$(
        impl Load for $type {
            type InMemory = Self;

            fn load(self) -> Self {
                self
            }
        }

        impl Store for $type {
            fn store(value: Self) -> Self {
                value
            }
        }
    )*};
}

stored_as_is!(bool, i32, u32, u64, usize, f64, String, PathBuf, (String, Option<String>), (u32, u32));
stored_as_is!(BTreeMap<PathBuf, String>, BTreeMap<PathBuf, u64>, BTreeMap<String, String>);

impl<T: Load> Load for Vec<T> {
    type InMemory = Vec<T::InMemory>;

    fn load(self) -> Self::InMemory {
        self.into_iter().map(T::load).collect()
    }
}

impl<T: Store> Store for Vec<T> {
    fn store(value: Self::InMemory) -> Self {
        value.into_iter().map(T::store).collect()
    }
}

impl<T: Load> Load for Option<T> {
    type InMemory = Option<T::InMemory>;

    fn load(self) -> Self::InMemory {
        self.map(T::load)
    }
}

impl<T: Store> Store for Option<T> {
    fn store(value: Self::InMemory) -> Self {
        value.map(T::store)
    }
}

/// A field that may be null but, unlike an `Option`, may not be missing.
#[derive(Serialize, Deserialize)]
pub struct OrNull<T>(Option<T>);

impl<T: Load> Load for OrNull<T> {
    type InMemory = Option<T::InMemory>;

    fn load(self) -> Self::InMemory {
        self.0.load()
    }
}

impl<T: Store> Store for OrNull<T> {
    fn store(value: Self::InMemory) -> Self {
        Self(Store::store(value))
    }
}

/// A value that is stored as a string.
pub struct AsText<T>(T);

impl<T> Load for AsText<T> {
    type InMemory = T;

    fn load(self) -> T {
        self.0
    }
}

impl<T> Store for AsText<T> {
    fn store(value: T) -> Self {
        Self(value)
    }
}

impl<T: Display> Serialize for AsText<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for AsText<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(D::Error::custom)
    }
}
