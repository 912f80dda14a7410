//! Where the elements of an array or container are at one moment.

use super::{
    evaluate::{Context, Inputs},
    place::Place,
};
use crate::{
    arch::target::{Thread, read_word, word},
    dwarf::info::{
        containers::Length,
        types::{
            Form, TypeRef,
            arrays::{Array, Extent, Property},
            containers::Container,
        },
    },
};

/// Of arrays of arrays, which in a damaged file may contain themselves.
const DEEPEST: u32 = 16;

/// A dimension at one moment.
#[derive(Clone, Copy)]
pub struct Axis {
    pub lower: i64,
    pub length: u64,
    /// In bytes.
    pub stride: i64,
}

/// The address and number of the elements. A header that makes no sense has none.
pub fn of_container(
    container: &Container,
    thread: &dyn Thread,
    header: &Place,
    element_size: u64,
) -> Option<(u64, u64)> {
    if let Length::ShortOrLong { buffer, .. } = container.length
        && let Some(&first) = header.read(thread, 8)?.first().filter(|&first| first & 1 == 0)
    {
        return Some((header.address()?.checked_add(buffer)?, (first >> 1).into()));
    }
    let data = header.word(thread, container.data)?;
    let length = match container.length {
        Length::Count(count) | Length::BitCount(count) | Length::ShortOrLong { count, .. } => {
            Some(header.word(thread, count)?)
        }
        Length::Fixed(length) => Some(length),
        Length::BeforeData(words) => data.checked_sub(8 * words).and_then(|at| read_word(thread, at)),
        Length::End(end) => {
            let bytes = header.word(thread, end)?.checked_sub(data);
            bytes.filter(|bytes| bytes.is_multiple_of(element_size)).and_then(|bytes| bytes.checked_div(element_size))
        }
        Length::Bits { last, used } => {
            let word = header.word(thread, last)?;
            let used = header.word(thread, used)? as u32;
            word.checked_sub(data)
                .and_then(|bytes| bytes.checked_mul(8)?.checked_add(used.into()))
                .filter(|_| used < 64)
        }
    };
    Some((data, length.unwrap_or(0)))
}

fn property(property: &Property, thread: &dyn Thread, context: &Context, descriptor: Option<u64>) -> Option<i64> {
    match property {
        Property::Constant(value) => Some(*value),
        Property::Computed(expression) => {
            context.compute(thread, *expression, Inputs::object(descriptor)).map(u64::cast_signed)
        }
        Property::Stored(location, bits) => {
            let value = word(&context.locate(thread, location)?.read(thread, *bits)?).cast_signed();
            Some(value << (64 - bits) >> (64 - bits))
        }
        Property::Unknown => None,
    }
}

/// Where the first element is, and the axes; none if it is not allocated. `None` if a bound is optimised out.
pub fn of_array(array: &Array, thread: &dyn Thread, context: &Context, place: &Place) -> Option<(Place, Vec<Axis>)> {
    let descriptor = place.address();
    let get = |stated: &Property| property(stated, thread, context, descriptor);
    if array.is_present.as_ref().map_or(Some(1), get)? == 0 {
        return Some((place.clone(), Vec::new()));
    }
    let first = match &array.data {
        Some(data) => Place::at(get(data)?.cast_unsigned()),
        None => place.clone(),
    };
    Some((first, axes(array, thread, context, descriptor, DEEPEST)?))
}

fn axes(
    array: &Array,
    thread: &dyn Thread,
    context: &Context,
    descriptor: Option<u64>,
    depth: u32,
) -> Option<Vec<Axis>> {
    let get = |stated: &Property| property(stated, thread, context, descriptor);
    let mut dense_stride = i64::try_from(size_within(array.element, thread, context, depth.checked_sub(1)?)?).ok()?;
    let mut axes = Vec::new();
    for dimension in array.dimensions.iter().rev() {
        let lower = get(&dimension.lower)?;
        let length = match &dimension.extent {
            Extent::Count(count) => get(count)?,
            Extent::Upper(upper) => get(upper)?.saturating_sub(lower).saturating_add(1),
        };
        let stride = dimension.stride.as_ref().map_or(Some(dense_stride), get)?;
        dense_stride = stride.saturating_mul(length.max(0));
        axes.push(Axis { lower, length: length.max(0).cast_unsigned(), stride });
    }
    axes.reverse();
    Some(axes)
}

/// In bytes. Unknown for a descriptor, whose size DWARF does not give.
pub fn size_of(ty: TypeRef, thread: &dyn Thread, context: &Context) -> Option<u64> {
    size_within(ty, thread, context, DEEPEST)
}

fn size_within(ty: TypeRef, thread: &dyn Thread, context: &Context, depth: u32) -> Option<u64> {
    match &ty.get().form {
        Form::Array(array) if !array.has_descriptor() => {
            let outermost = *axes(array, thread, context, None, depth)?.first()?;
            outermost.length.checked_mul(outermost.stride.unsigned_abs())
        }
        _ => ty.get().size,
    }
}
