//! The standard containers of C++ and Rust, which both engines see as arrays of their live elements.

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
}

const fn counted(data: &'static str, count: &'static str) -> ContainerLayout {
    ContainerLayout { data, element: Element::Pointee, length: Length::Count(count) }
}

const fn delimited(data: &'static str, end: &'static str) -> ContainerLayout {
    ContainerLayout { data, element: Element::Pointee, length: Length::End(end) }
}

const BY_TEMPLATE: [(&str, ContainerLayout); 9] = [
    ("std::vector", delimited("_M_impl._M_start", "_M_impl._M_finish")),
    ("std::__1::vector", delimited("__begin_", "__end_")),
    ("std::__cxx11::basic_string", counted("_M_dataplus._M_p", "_M_string_length")),
    ("std::basic_string_view", counted("_M_str", "_M_len")),
    ("std::initializer_list", counted("_M_array", "_M_len")),
    ("std::span", counted("_M_ptr", "_M_extent._M_extent_value")),
    ("std::valarray", counted("_M_data", "_M_size")),
    ("alloc::vec::Vec", ContainerLayout { element: Element::Argument, ..counted("buf.inner.ptr.pointer", "len") }),
    (
        "alloc::string::String",
        ContainerLayout { element: Element::Byte("u8"), ..counted("vec.buf.inner.ptr.pointer", "vec.len") },
    ),
];

const VECTOR_OF_BOOL: ContainerLayout = ContainerLayout {
    data: "_M_impl._M_start._M_p",
    element: Element::Byte("bool"),
    length: Length::Bits { last: "_M_impl._M_finish._M_p", used: "_M_impl._M_finish._M_offset" },
};

const SLICE: ContainerLayout = counted("data_ptr", "length");

const ITERATORS_AND_INSIDES: [&str; 12] = [
    "__gnu_cxx::__normal_iterator<",
    "std::move_iterator<",
    "std::reverse_iterator<",
    "std::_Bit_iterator",
    "std::_Bvector_",
    "std::_Deque_iterator<",
    "std::_Vector_base<",
    "std::__1::__wrap_iter<",
    "std::__1::basic_string<",
    "core::slice::iter::Iter",
    "alloc::vec::into_iter::IntoIter<",
    "alloc::raw_vec::RawVec",
];

impl ContainerLayout {
    /// By the type's qualified name. A type that then lacks the members is an ordinary record.
    pub fn of(type_name: &str) -> Option<Self> {
        if is_slice(type_name) {
            return Some(SLICE);
        }
        let (start, arguments) = type_name.split_once('<').unwrap_or((type_name, ""));
        let &(template, layout) = BY_TEMPLATE.iter().find(|(template, _)| *template == start)?;
        // The name of a type that is nested in a container, such as `std::vector<T>::_Guard`, begins like its own.
        if without_templates(type_name) != template {
            return None;
        }
        match (template, arguments.starts_with("bool,")) {
            ("std::vector", true) => Some(VECTOR_OF_BOOL),
            ("std::__1::vector", true) => None,
            _ => Some(layout),
        }
    }
}

fn is_slice(name: &str) -> bool {
    let pointers = ["&mut ", "&", "*const ", "*mut ", "alloc::boxed::Box<"];
    let target = pointers.iter().find_map(|pointer| name.strip_prefix(pointer));
    target.is_some_and(|target| target.starts_with('[') || target == "str" || target.starts_with("str,"))
}

pub fn may_point_past_end(type_name: &str) -> bool {
    ITERATORS_AND_INSIDES.iter().any(|start| type_name.starts_with(start))
}

/// The names that libstdc++, and compilers in a range-based `for`, give to the end of a sequence.
pub fn names_an_end(variable: &str) -> bool {
    ["__last", "__end", "__for_end", "__old_finish", "__new_finish"].iter().any(|start| variable.starts_with(start))
}
