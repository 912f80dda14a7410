! An OpenMP region that works on an assumed-shape argument, beside gfortran's hidden lengths.
module field
contains
  subroutine checkpoint()
  end subroutine

  subroutine relax(cells, label)
    real :: cells(:)
    character(len=*) :: label
    character(len=:), allocatable :: copy
    integer :: i
    copy = label
    !$omp parallel do num_threads(1)
    do i = 1, 2
      call checkpoint()
      cells(i) = cells(i) + 1
    end do
    print *, cells, copy
  end subroutine
end module

program regions
  use field
  real :: cells(2) = 1
  call relax(cells, "sum")
end program
