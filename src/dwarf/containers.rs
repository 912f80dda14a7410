//! The standard containers of C++ and Rust, seen as arrays of their live elements.

use super::{
    Thread,
    die::Die,
    outline::is_record,
    place::Place,
    types::{BYTE, Form, Offset, Type, TypeRef, members},
};

/// How many members are looked at in the search for one.
const SEARCH_BUDGET: u32 = 200;

/// The start of a type's name, its member that points to the elements, and the one that counts them.
const COUNTED: [(&str, &str, &str); 7] = [
    ("std::__cxx11::basic_string<", "_M_p", "_M_string_length"),
    ("std::basic_string_view<", "_M_str", "_M_len"),
    ("std::initializer_list<", "_M_array", "_M_len"),
    ("std::span<", "_M_ptr", "_M_extent_value"),
    ("std::valarray<", "_M_data", "_M_size"),
    ("alloc::vec::Vec<", "pointer", "len"),
    ("alloc::string::String", "pointer", "len"),
];

/// The same, with the member that points past the last element.
const DELIMITED: [(&str, &str, &str); 2] =
    [("std::vector<", "_M_start", "_M_finish"), ("std::__1::vector<", "__begin_", "__end_")];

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

pub fn may_point_past_end(type_name: &str) -> bool {
    ITERATORS_AND_INSIDES.iter().any(|start| type_name.starts_with(start))
}

/// The names that libstdc++, and compilers in a range-based `for`, give to the end of a sequence.
pub fn names_an_end(variable: &str) -> bool {
    ["__last", "__end", "__for_end", "__old_finish", "__new_finish"].iter().any(|start| variable.starts_with(start))
}

/// Offsets are in bytes from the start of the container.
pub struct Container {
    pub element: TypeRef,
    data: u64,
    length: Length,
}

enum Length {
    Count(u64),
    End(u64),
    /// `vector<bool>`: the last word in use, followed by the number of bits used in it.
    Bits(u64),
}

impl Container {
    pub fn recognise(die: &Die, name: &str) -> Option<Self> {
        let find = |member| find(die, member, &mut SEARCH_BUDGET.clone());
        let pointer = |member| find(member).and_then(|(offset, ty)| Some((offset, TypeRef::of(&ty.underlying()?))));
        let listed = |list: &[(&str, &'static str, &'static str)]| {
            let &(_, data, length) = list.iter().find(|(start, ..)| name.starts_with(start))?;
            Some((pointer(data)?, find(length)?.0))
        };
        if name.starts_with("std::vector<bool,") {
            let element = TypeRef::Made("bool", &BYTE);
            return Some(Self { element, data: find("_M_start")?.0, length: Length::Bits(find("_M_finish")?.0) });
        }
        if let Some(((data, element), end)) = listed(&DELIMITED).filter(|_| !name.contains("::vector<bool,")) {
            return Some(Self { element, data, length: Length::End(end) });
        }
        let ((data, mut element), count) =
            if is_slice(name) { (pointer("data_ptr")?, find("length")?.0) } else { listed(&COUNTED)? };
        if name.starts_with("alloc::vec::") {
            // Its pointer is to bytes.
            element = TypeRef::of(&die.children_tagged(gimli::DW_TAG_template_type_parameter).next()?);
        } else if name.starts_with("alloc::string::") {
            element = TypeRef::Made("u8", &BYTE);
        }
        Some(Self { element, data, length: Length::Count(count) })
    }

    pub fn holds_bits(&self) -> bool {
        matches!(self.length, Length::Bits(_))
    }

    /// The address and number of the elements. A header that makes no sense has none.
    pub fn elements(&self, thread: &dyn Thread, header: &Place, element_size: u64) -> Option<(u64, u64)> {
        let data = header.word(thread, self.data)?;
        let length = match self.length {
            Length::Count(count) => Some(header.word(thread, count)?),
            Length::End(end) => {
                let bytes = header.word(thread, end)?.checked_sub(data);
                bytes
                    .filter(|bytes| bytes.is_multiple_of(element_size))
                    .and_then(|bytes| bytes.checked_div(element_size))
            }
            Length::Bits(last) => {
                let word = header.word(thread, last)?;
                let used = header.word(thread, last.checked_add(8)?)? as u32;
                word.checked_sub(data)
                    .and_then(|bytes| bytes.checked_mul(8)?.checked_add(used.into()))
                    .filter(|_| used < 64)
            }
        };
        Some((data, length.unwrap_or(0)))
    }
}

fn is_slice(name: &str) -> bool {
    let pointers = ["&mut ", "&", "*const ", "*mut ", "alloc::boxed::Box<"];
    let target = pointers.iter().find_map(|pointer| name.strip_prefix(pointer));
    target.is_some_and(|target| target.starts_with('[') || target == "str" || target.starts_with("str,"))
}

/// Clang leaves `std::string` to the debug information of libstdc++, whose ABI fixes the layout.
pub fn undescribed(declaration: &Die) -> Option<Type> {
    let string = Container { element: TypeRef::Made("char", &BYTE), data: 0, length: Length::Count(8) };
    let is_string = declaration.qualified_name()?.starts_with("std::__cxx11::basic_string<char,");
    is_string.then_some(Type { size: Some(32), form: Form::Container(string) })
}

/// The byte offset and type of the innermost member of that name, through bases and wrappers.
fn find(record: &Die, name: &str, budget: &mut u32) -> Option<(u64, TypeRef)> {
    members(record).into_iter().find_map(|member| {
        *budget = budget.checked_sub(1)?;
        let Offset::Bits(offset) = member.offset else { return None };
        let wrapper = member.ty.underlying().filter(|die| is_record(die.tag()));
        let inner = wrapper.and_then(|wrapper| find(&wrapper, name, budget));
        let (within, ty) = inner.or((member.name == Some(name)).then_some((0, member.ty)))?;
        Some((within.checked_add(offset / 8)?, ty))
    })
}
