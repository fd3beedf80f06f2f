//! Named arrays in the safetensors format: the container for checkpoints and for final weights.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, Write};

use bytemuck::Pod;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Blob, new_blob};

const _: () = assert!(cfg!(target_endian = "little"), "safetensors are little-endian");

pub trait Element: Pod {
    const TYPE: Dtype;
}

macro_rules! elements {
    ($($element:ty: $type:ident),+) => {
        $(impl Element for $element {
            const TYPE: Dtype = Dtype::$type;
        })+
    };
}

elements!(f32: F32, f64: F64, u32: U32, u64: U64);

#[derive(Debug, thiserror::Error)]
#[error("the checkpoint is damaged: {0}")]
pub struct Damaged(pub String);

impl From<Damaged> for io::Error {
    fn from(damaged: Damaged) -> Self {
        io::Error::other(damaged)
    }
}

fn damaged(reason: impl ToString) -> Damaged {
    Damaged(reason.to_string())
}

struct Tensor {
    element: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Tensors(BTreeMap<String, Tensor>);

impl Tensors {
    /// `values` are in row-major order.
    pub fn insert<T: Element>(&mut self, name: impl Into<String>, shape: &[usize], values: &[T]) {
        let bytes = bytemuck::cast_slice(values).to_vec();
        self.0.insert(name.into(), Tensor { element: T::TYPE, shape: shape.to_vec(), bytes });
    }

    pub fn insert_scalar<T: Element>(&mut self, name: impl Into<String>, value: T) {
        self.insert(name, &[], &[value]);
    }

    pub fn get<T: Element>(&self, name: &str) -> Result<Vec<T>, Damaged> {
        let tensor = self.0.get(name).filter(|tensor| tensor.element == T::TYPE);
        let tensor = tensor.ok_or_else(|| damaged(format!("it has no `{name}` of type {}", T::TYPE)))?;
        Ok(tensor.bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
    }

    pub fn copy_to<T: Element>(&self, name: &str, place: &mut [T]) -> Result<(), Damaged> {
        let values = self.get(name)?;
        if values.len() != place.len() {
            return Err(damaged(format!("`{name}` has {} values, not {}", values.len(), place.len())));
        }
        place.copy_from_slice(&values);
        Ok(())
    }

    pub fn scalar<T: Element>(&self, name: &str) -> Result<T, Damaged> {
        let mut place = [T::zeroed()];
        self.copy_to(name, &mut place).map(|()| place[0])
    }

    /// A plain `.safetensors` file.
    pub fn to_file(&self) -> io::Result<Blob> {
        blob(&self.serialize()?)
    }

    /// The file followed by its hash, because a flipped bit in a weight would otherwise pass for a result.
    pub fn to_checkpoint(&self) -> io::Result<Blob> {
        let mut bytes = self.serialize()?;
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        blob(&bytes)
    }

    pub fn from_checkpoint(mut checkpoint: Blob) -> Result<Self, Damaged> {
        let mut bytes = Vec::new();
        checkpoint.rewind().and_then(|()| checkpoint.read_to_end(&mut bytes)).map_err(damaged)?;
        match bytes.split_last_chunk() {
            Some((file, &hash)) if xxh3_64(file).to_le_bytes() == hash => Self::from_file(file),
            _ => Err(damaged("its content does not match its hash")),
        }
    }

    pub fn from_file(bytes: &[u8]) -> Result<Self, Damaged> {
        let file = SafeTensors::deserialize(bytes).map_err(damaged)?;
        let own = |view: TensorView| Tensor {
            element: view.dtype(),
            shape: view.shape().to_vec(),
            bytes: view.data().to_vec(),
        };
        Ok(Self(file.iter().map(|(name, view)| (name.to_owned(), own(view))).collect()))
    }

    fn serialize(&self) -> io::Result<Vec<u8>> {
        let views =
            self.0.iter().map(|(name, it)| Ok((name, TensorView::new(it.element, it.shape.clone(), &it.bytes)?)));
        views
            .collect::<Result<Vec<_>, _>>()
            .and_then(|views| safetensors::serialize(views, None))
            .map_err(io::Error::other)
    }
}

fn blob(bytes: &[u8]) -> io::Result<Blob> {
    let mut blob = new_blob();
    blob.write_all(bytes)?;
    Ok(blob)
}
