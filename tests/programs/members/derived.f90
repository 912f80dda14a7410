module meshes
  type mesh
    real(8), allocatable :: energy(:)
    integer :: steps
  end type
contains
  subroutine ready(it)
    class(mesh) :: it
    print *, sum(it%energy), it%steps
  end subroutine
end module

program derived
  use meshes
  type(mesh) :: domain
  allocate(domain%energy(100))
  domain%energy = 1
  domain%steps = 2
  call ready(domain)
end program
