struct Mesh {
    energy: Vec<f64>,
    bounds: (u32, u32),
    shapes: Vec<Shape>,
}

enum Shape {
    Circle { radius: f64 },
    Square { side: u16 },
}

#[inline(never)]
fn ready(mesh: &Mesh) {
    println!("{:?} {:?}", mesh.energy, mesh.bounds);
    for shape in &mesh.shapes {
        match shape {
            Shape::Circle { radius } => println!("{radius}"),
            Shape::Square { side } => println!("{side}"),
        }
    }
}

fn main() {
    let shapes = vec![Shape::Circle { radius: 1.0 }, Shape::Square { side: 2 }, Shape::Circle { radius: 3.0 }];
    ready(&Mesh { energy: vec![1.0; 10], bounds: (1, 2), shapes });
}
