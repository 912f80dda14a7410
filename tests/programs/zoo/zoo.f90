! Modules, common blocks and array descriptors, around a smoothing of `cells`. Usage: zoo [ROUNDS]
module field
  implicit none
  type particle
    integer :: id
    real, allocatable :: path(:)
  end type
  real(8), allocatable :: cells(:, :), unused(:)
  integer :: offsets(-1:1) = [7, 8, 9]
  complex :: wave = (3, 4)
contains
  subroutine smooth(values, round)
    real(8), intent(inout) :: values(:, :)
    integer, intent(in) :: round
    real(8) :: weight
    integer :: i, j
    weight = 1d0 / (mod(round, 7) + 9000)
    do j = 1, size(values, 2)
      do i = 2, size(values, 1)
        values(i, j) = values(i, j) + (values(i - 1, j) - values(i, j)) * weight
      end do
      call tally(values(:, j), size(values, 1))
    end do
  end subroutine
end module

subroutine checkpoint()
  integer, volatile :: passed
  passed = 1
end subroutine

subroutine tally(column, n)
  integer :: n, calls, limit
  real(8) :: column(n)
  common /counters/ calls, limit
  if (column(n) > 0) calls = calls + 1
end subroutine

program zoo
  use field
  implicit none
  integer :: rounds, round, i, calls, limit
  integer, target :: numbers(6) = [1, 2, 3, 4, 5, 6]
  character(len=12) :: argument
  common /counters/ calls, limit
  rounds = 1000
  call get_command_argument(1, argument)
  if (argument /= '') read (argument, *) rounds
  calls = 0
  limit = 42
  allocate (cells(0:7, 3))
  cells = reshape([(dble(i * i), i = 1, 24)], [8, 3])
  call inspect(numbers(6:1:-2), 'abc')
  do round = 1, rounds
    call smooth(cells, round)
  end do
  print *, cells, calls
contains
  subroutine inspect(section, word, absent)
    integer :: section(:)
    character(len=*) :: word
    integer, optional :: absent
    type(particle) :: one
    one%id = section(1) + len(word)
    one%path = [0.5, 1.5]
    call checkpoint()
    if (present(absent)) print *, one%path
  end subroutine
end program
