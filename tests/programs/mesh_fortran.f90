! An allocatable array whose element (column, row) is 1000 * row + column.
program fill
  implicit none
  type grid
    integer(8), allocatable :: cells(:, :)
  end type
  type(grid) :: mesh
  integer :: row, column
  allocate(mesh%cells(0:999, -2:2))
  forall (row = -2:2, column = 0:999) mesh%cells(column, row) = 1000 * row + column
  call spin()
  print *, mesh%cells(1, 1)
end program

subroutine spin()
end subroutine
