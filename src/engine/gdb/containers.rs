//! The standard containers of C++ and Rust, seen as arrays of their live elements.

use super::{
    layout::{self, Member},
    values::name,
};

/// Both expressions have `#` for the container.
pub struct Container {
    /// A pointer to the first element.
    pub start: String,
    pub length: &'static str,
    pub holds_bits: bool,
}

impl Container {
    pub fn recognise(type_name: &str, members: &[Member]) -> Option<Self> {
        let is = |member: &Member, wanted| matches!(member, Member::Field { name, .. } if name == wanted);
        let is_slice = matches!(members, [data, length] if is(data, "data_ptr") && is(length, "length"));
        let (template, arguments) = type_name.split_once('<').unwrap_or((type_name, ""));
        let arguments = layout::split_outside_brackets(arguments.strip_suffix('>').unwrap_or_default());
        let holds_bits = template == "std::vector" && arguments.first() == Some(&"bool");
        let (start, length) = match template {
            _ if holds_bits => (
                "#._M_impl._M_start._M_p",
                "(#._M_impl._M_finish._M_p - #._M_impl._M_start._M_p) * 8 * sizeof(long) + #._M_impl._M_finish._M_offset",
            ),
            "std::vector" => ("#._M_impl._M_start", "#._M_impl._M_finish - #._M_impl._M_start"),
            "std::__1::vector" => ("#.__begin_", "#.__end_ - #.__begin_"),
            "std::__cxx11::basic_string" => ("#._M_dataplus._M_p", "#._M_string_length"),
            "std::basic_string_view" => ("#._M_str", "#._M_len"),
            "std::initializer_list" => ("#._M_array", "#._M_len"),
            "std::span" => ("#._M_ptr", "#._M_extent._M_extent_value"),
            "std::valarray" => ("#._M_data", "#._M_size"),
            "alloc::string::String" => ("*(u8 **)&#.vec.buf.inner.ptr", "#.vec.len"),
            "alloc::vec::Vec" => {
                // Its own pointer is to bytes.
                let start = format!("*({} **)&#.buf.inner.ptr", name(arguments.first()?));
                return Some(Self { start, length: "#.len", holds_bits });
            }
            _ if is_slice => ("#.data_ptr", "#.length"),
            _ => return None,
        };
        // The name of a type that is nested in a container, such as `std::vector<T>::_Guard`, begins like its own.
        let is_nested = !is_slice && layout::without_templates(type_name) != template;
        (!is_nested).then(|| Self { start: start.to_owned(), length, holds_bits })
    }
}
