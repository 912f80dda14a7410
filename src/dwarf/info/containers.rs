//! The standard containers of C++, Rust and Go, which both engines see as arrays of their live elements.

use std::borrow::Cow;

use crate::dwarf::templates::without_templates;

/// Members are given by their paths from the container.
#[derive(Clone, Copy)]
pub struct ContainerLayout {
    /// Points to the first element.
    pub data: &'static str,
    pub element: Element,
    pub length: Length<&'static str>,
}

#[derive(Clone, Copy)]
pub enum Element {
    /// The type that `data` points to.
    Pointee,
    /// The container's first generic argument.
    Argument,
    /// A type of one byte, by its name.
    Byte(&'static str),
}

/// With the member that tells it.
#[derive(Clone, Copy)]
pub enum Length<Member> {
    Count(Member),
    /// Points past the last element.
    End(Member),
    /// The elements are bits: this points to the last word in use, and `used` counts the bits in that.
    Bits {
        last: Member,
        used: Member,
    },
    /// The elements are bits, and this counts them.
    BitCount(Member),
    /// It is part of the type.
    Fixed(u64),
    /// It lies so many words before the first element.
    BeforeData(u64),
    /// libc++'s string. If the lowest bit of its first byte is set, `count` tells it. Else the other bits of that byte
    /// do, and the elements are in `buffer`.
    ShortOrLong {
        count: Member,
        buffer: Member,
    },
}

impl<Member> Length<Member> {
    pub fn counts_bits(&self) -> bool {
        matches!(self, Self::Bits { .. } | Self::BitCount(_))
    }
}

const fn pointing(data: &'static str, length: Length<&'static str>) -> ContainerLayout {
    ContainerLayout { data, element: Element::Pointee, length }
}

const fn counted(data: &'static str, count: &'static str) -> ContainerLayout {
    pointing(data, Length::Count(count))
}

const fn delimited(data: &'static str, end: &'static str) -> ContainerLayout {
    pointing(data, Length::End(end))
}

/// Libraries put their types in these to tell versions and modes apart.
const INLINE_NAMESPACES: [&str; 6] = ["__cxx11::", "__debug::", "__cxx1998::", "__1::", "__2::", "__ndk1::"];

/// libstdc++'s first, then libc++'s, which has renamed some members over time.
const BY_TEMPLATE: &[(&str, ContainerLayout)] = &[
    ("std::vector", delimited("_M_impl._M_start", "_M_impl._M_finish")),
    ("std::vector", delimited("__begin_", "__end_")),
    ("std::basic_string", counted("_M_dataplus._M_p", "_M_string_length")),
    // The old ABI's block starts with the length, the capacity and a count of references.
    ("std::basic_string", pointing("_M_dataplus._M_p", Length::BeforeData(3))),
    (
        "std::basic_string",
        pointing(
            "__r_.__value_.__l.__data_",
            Length::ShortOrLong { count: "__r_.__value_.__l.__size_", buffer: "__r_.__value_.__s.__data_" },
        ),
    ),
    (
        "std::basic_string",
        pointing(
            "__rep_.__l.__data_",
            Length::ShortOrLong { count: "__rep_.__l.__size_", buffer: "__rep_.__s.__data_" },
        ),
    ),
    ("std::basic_string_view", counted("_M_str", "_M_len")),
    ("std::basic_string_view", counted("__data_", "__size_")),
    ("std::basic_string_view", counted("__data", "__size")),
    ("std::initializer_list", counted("_M_array", "_M_len")),
    ("std::initializer_list", counted("__begin_", "__size_")),
    ("std::span", counted("_M_ptr", "_M_extent._M_extent_value")),
    ("std::span", counted("__data_", "__size_")),
    ("std::span", counted("__data", "__size")),
    ("std::valarray", counted("_M_data", "_M_size")),
    ("std::valarray", delimited("__begin_", "__end_")),
    ("alloc::vec::Vec", ContainerLayout { element: Element::Argument, ..counted("buf.inner.ptr.pointer", "len") }),
    (
        "alloc::string::String",
        ContainerLayout { element: Element::Byte("u8"), ..counted("vec.buf.inner.ptr.pointer", "vec.len") },
    ),
];

const VECTORS_OF_BOOL: [ContainerLayout; 2] = [
    ContainerLayout {
        data: "_M_impl._M_start._M_p",
        element: Element::Byte("bool"),
        length: Length::Bits { last: "_M_impl._M_finish._M_p", used: "_M_impl._M_finish._M_offset" },
    },
    ContainerLayout { data: "__begin_", element: Element::Byte("bool"), length: Length::BitCount("__size_") },
];

const SLICE: ContainerLayout = counted("data_ptr", "length");

const ITERATORS_AND_INSIDES: &[&str] = &[
    "__gnu_cxx::__normal_iterator<",
    "__gnu_debug::_Safe_",
    "std::move_iterator<",
    "std::reverse_iterator<",
    "std::_Bit_iterator",
    "std::_Bvector_",
    "std::_Deque_iterator<",
    "std::_Vector_base<",
    "std::__wrap_iter<",
    "std::__bit_iterator<",
    "std::__deque_iterator<",
    "std::__split_buffer<",
    "std::basic_string<",
    "core::slice::iter::Iter",
    "alloc::vec::into_iter::IntoIter<",
    "alloc::raw_vec::RawVec",
];

impl ContainerLayout {
    /// By the type's qualified name. The first whose members it has holds; if none does, it is an ordinary record.
    pub fn candidates(type_name: &str) -> Vec<Self> {
        if is_slice(type_name) {
            return vec![SLICE];
        }
        let type_name = without_inline_namespace(type_name);
        // The name of a type that is nested in a container, such as `std::vector<T>::_Guard`, begins like its own.
        let template = without_templates(&type_name);
        if template == "std::vector" && type_name.starts_with("std::vector<bool,") {
            return VECTORS_OF_BOOL.to_vec();
        }
        let fixed = (template == "std::span").then(|| extent(&type_name)).flatten().map(Length::Fixed);
        let layouts = BY_TEMPLATE.iter().filter(|(name, _)| *name == template);
        layouts.map(|&(_, layout)| Self { length: fixed.unwrap_or(layout.length), ..layout }).collect()
    }

    /// Go's slices go by their fields, because a declared type such as `main.Row` may be one.
    pub fn in_go(type_name: &str, fields: &[&str]) -> Vec<Self> {
        match fields {
            ["array", "len", "cap"] => vec![counted("array", "len")],
            ["str", "len"] if type_name == "string" => vec![counted("str", "len")],
            _ => vec![],
        }
    }
}

fn without_inline_namespace(type_name: &str) -> Cow<'_, str> {
    let inner =
        |rest: &str| INLINE_NAMESPACES.iter().find_map(|inner| Some(format!("std::{}", rest.strip_prefix(inner)?)));
    type_name.strip_prefix("std::").and_then(inner).map_or(Cow::Borrowed(type_name), Cow::Owned)
}

/// Of `std::span<int, 3ul>`. The largest `size_t` stands for one that is not fixed.
fn extent(span: &str) -> Option<u64> {
    let argument = span.rsplit_once(',')?.1.trim_matches([' ', '>']).trim_end_matches(['u', 'l', 'U', 'L']);
    argument.parse().ok().filter(|extent| ![u64::MAX, u32::MAX.into()].contains(extent))
}

fn is_slice(name: &str) -> bool {
    let pointers = ["&mut ", "&", "*const ", "*mut ", "alloc::boxed::Box<"];
    let target = pointers.iter().find_map(|pointer| name.strip_prefix(pointer));
    target.is_some_and(|target| target.starts_with('[') || target == "str" || target.starts_with("str,"))
}

pub fn may_point_past_end(type_name: &str) -> bool {
    let type_name = without_inline_namespace(type_name);
    ITERATORS_AND_INSIDES.iter().any(|start| type_name.starts_with(start))
}

/// The names that libstdc++ gives to the end of a sequence.
pub fn names_an_end(variable: &str) -> bool {
    ["__last", "__end", "__old_finish", "__new_finish"].iter().any(|start| variable.starts_with(start))
}
